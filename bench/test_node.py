"""An idle node: how quickly it answers, and what it costs. And how quickly the command starts."""

import asyncio
import os
import subprocess
import sys
import time
from pathlib import Path

import uvloop

from bench.processes import cpu_seconds, resident_mb
from bench.timing import Work
from sion.client import USD, Client, KeyPolicy, Transfer, Wallet
from sion.crypto import BatchVerifier
from sion.crypto.keys import SigningKeys, verify_all
from tests.commands import devnet_process

TRANSFERS = 20
# The sender's, and those of a quorum of four validators.
SIGNATURES = 1 + 3
IDLE_SECONDS = 10


def unavoidable_work(folder):
    """A transfer's signatures, their verification and one fsync, one after another."""
    signers = [SigningKeys(os.urandom(32), KeyPolicy.DUAL) for _ in range(SIGNATURES)]
    verifier = BatchVerifier()

    def run():
        verdicts = []
        with open(folder / "synced", "ab", buffering=0) as file:
            for _ in range(TRANSFERS):
                for keys in signers:
                    message = os.urandom(32)
                    signed = (keys.public, message, b"", keys.sign(message, b""))
                    verdicts += verify_all(verifier, [signed])
                file.write(bytes(512))
                os.fdatasync(file.fileno())
        return verdicts

    def check(verdicts):
        assert verdicts == [True] * SIGNATURES * TRANSFERS

    return Work(run, TRANSFERS, check)


def test_node_latency(compare, report, tmp_path, monkeypatch):
    monkeypatch.setenv("SION_HOME", str(tmp_path / "home"))
    alice, bob = Wallet.well_known("alice"), Wallet.well_known("bob")
    with (
        devnet_process(tmp_path / "chain") as node,
        asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner,
    ):
        client = Client(node.url)

        async def transfer():
            result = await client.send(alice, Transfer(bob.account, USD))
            return await client.light.receipt(result.outcome.digest)

        def check(receipts):
            assert all(receipt.value.result.ok for receipt in receipts)
            assert len({receipt.trust.header.height for receipt in receipts}) == TRANSFERS

        ours = Work(lambda: [runner.run(transfer()) for _ in range(TRANSFERS)], TRANSFERS, check)
        row = compare("node_latency", ours, unavoidable_work(tmp_path))
        runner.run(client.close())
        report.note("node_latency", f"{1000 / row.rate:.1f} ms, against {1000 / row.peer_rate:.1f}")

        pid = node.process.pid
        before = cpu_seconds(pid)
        time.sleep(IDLE_SECONDS)
        share = (cpu_seconds(pid) - before) / IDLE_SECONDS
        report.note("node_latency", f"then idle: {resident_mb(pid):.0f} MB, {share:.1%} of a core")


def test_cli_start(compare):
    def starting(command, expected):
        def check(finished):
            assert finished.returncode == 0
            assert expected in finished.stdout

        return Work(lambda: subprocess.run(command, capture_output=True, text=True), 1, check)

    ours = starting([Path(sys.executable).with_name("sion"), "--help"], "devnet")
    compare("cli_start", ours, starting([sys.executable, "-c", "import click"], ""), rounds=21)
