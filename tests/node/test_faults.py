"""A node in a process of its own, killed and starved."""

import asyncio
import random
import resource
import signal
import socket
import subprocess
import sys

import pytest

from sion.client import USD, Client, Transfer, Unseen
from tests.actors import ALICE, BOB
from tests.commands import SION, devnet_process
from tests.node.kill_rig import Payer

# The real command, with checkpoints and merges every few blocks so that kills land in them too.
CHECKPOINTING_OFTEN = [
    sys.executable,
    "-c",
    "from sion.ledger.chain import Limits; from sion.cli import main;"
    "Limits.__init__.__defaults__ = (20_000, 3, 30_000); main()",
]


@pytest.mark.parametrize("program", [SION, CHECKPOINTING_OFTEN], ids=["log", "checkpoints"])
async def test_every_answered_transaction_survives_kill_9_exactly_once(tmp_path, program):
    moments, payer = random.Random(9), Payer()
    for kills in range(8):
        with devnet_process(tmp_path / "chain", "--manual-clock", program=program) as node:
            async with Client(node.url, patience_seconds=0) as client:
                await (payer.check_exactly_once if kills else payer.register)(client)
                paying = asyncio.create_task(payer.pay_until_it_stops(client))
                await asyncio.sleep(moments.uniform(0.2, 0.6))
                assert node.stop(signal.SIGKILL)[0] == -signal.SIGKILL
                await paying
    assert any(tmp_path.rglob("*.run")) == (program is CHECKPOINTING_OFTEN)
    with devnet_process(tmp_path / "chain") as node:
        async with Client(node.url) as client:
            await payer.check_exactly_once(client)
    assert len(payer.answered) >= 8


@pytest.mark.parametrize("program", [SION, CHECKPOINTING_OFTEN], ids=["log", "checkpoints"])
async def test_a_full_disk_stops_the_node_cleanly(tmp_path, program):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    payer = Payer()
    with devnet_process(tmp_path / "chain", program=program, preexec_fn=limit_files) as node:
        async with Client(node.url, patience_seconds=0) as client:
            await payer.register(client)
            await payer.pay_until_it_stops(client)
        code, errors = node.wait()
    assert code == 1
    assert errors.startswith("error: the node has stopped: cannot ")
    assert str(tmp_path / "chain") in errors
    assert "Traceback" not in errors
    assert payer.answered
    with devnet_process(tmp_path / "chain") as node:
        async with Client(node.url) as client:
            await payer.check_exactly_once(client)


async def test_the_chain_is_kept_across_a_restart(tmp_path):
    with devnet_process(tmp_path / "chain", "--manual-clock", "--validators", "7") as node:
        async with Client(node.url) as client:
            result = await client.send(ALICE, Transfer(BOB.account, USD))
            before = await client.advance(5)
            await client.light.header()
        assert node.stop(signal.SIGINT) == (0, "")
    with devnet_process(tmp_path / "chain") as node:
        async with Client(node.url, chain=before.chain) as client:
            assert await client.status() == before
            assert (await client.light.receipt(result.outcome.digest)).value.result == result
            assert await client.transaction(bytes(32)) == Unseen(5)


def refusal(*options):
    finished = subprocess.run(
        [*SION, "devnet", *options], capture_output=True, text=True, timeout=60
    )
    assert finished.returncode == 1
    assert finished.stderr.startswith("error: ")
    assert finished.stderr.count("\n") == 1
    return finished.stderr


def test_a_second_node_on_one_folder_is_refused(tmp_path):
    with devnet_process(tmp_path) as node:
        message = refusal("--data-dir", tmp_path, "--api", "127.0.0.1:0")
        assert f"{tmp_path} is in use by process {node.process.pid}" in message
        assert node.stop() == (0, "")


def test_a_taken_port_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        message = refusal("--data-dir", tmp_path, "--api", address)
    assert f"cannot listen on {address}: the port is already in use" in message
