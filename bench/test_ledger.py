"""Agents' payments from signed bytes to durable, certified state, on all cores."""

import shutil
from contextlib import ExitStack, contextmanager

import pytest
import uvloop

from bench.ledgers import AGENTS, PAYEES, ROUNDS, Ledger
from bench.peers import mldsa_peer, slhdsa_peer
from bench.processes import sampling_memory
from bench.timing import Work
from sion._native import merkle, simd
from sion.client import Client, KeyPolicy
from sion.crypto import liboqs
from sion.ops import load
from sion.ops.workload import Shape
from tests.commands import devnet_process

SCALE_ACCOUNTS = 1_000_000
SCALE_HISTORY = 5_000_000
HTTP_CLIENTS = 48


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)


def measure(compare, report, name, ledger, peer):
    row = compare(name, ledger.work(), peer, ROUNDS)
    report.note(name, f"{ledger.payments:,} payments in {ledger.payments / row.rate:.1f} s a run")
    return row


@contextmanager
def on_path(path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SION_SIMD", path)
        merkle.use_path()
        yield
    merkle.use_path()


def note_others(report, name, ledger):
    report.note(name, f"the plain Python model, {ledger.model_work().rate():,.0f} a second")
    for path in ("avx2", "portable"):
        if path != simd.choose() and path in simd.supported():
            with on_path(path):
                report.note(name, f"{path} path, {ledger.work().rate():,.0f} a second")
    if liboqs.is_installed():
        report.note(name, f"with liboqs verifying, {ledger.liboqs_work().rate():,.0f} a second")


def test_ledger_batch(compare, report, batches):
    measure(compare, report, "ledger_batch", batches, mldsa_peer())
    note_others(report, "ledger_batch", batches)


@pytest.mark.parametrize(
    ("name", "policy", "peer", "first_trial"),
    [
        ("ledger_single", KeyPolicy.LATTICE, mldsa_peer, 50_000),
        ("ledger_dual", KeyPolicy.DUAL, slhdsa_peer, 10_000),
    ],
    ids=["ledger_single", "ledger_dual"],
)
def test_one_signature_each(compare, report, folder, name, policy, peer, first_trial):
    ledger = Ledger(folder, Shape(AGENTS, PAYEES, batch=1, policy=policy))
    ledger.sign_enough(first_trial)
    measure(compare, report, name, ledger, peer())
    note_others(report, name, ledger)


def test_node_http(compare, batches):
    stack, urls = ExitStack(), []

    def prepare():
        urls[:] = [stack.enter_context(devnet_process(batches.fresh_copy())).url]

    async def check_budgets():
        async with Client(urls[0]) as client:
            await load.check_budgets(client, batches.workload)

    def check(measured):
        with stack:
            assert measured.paid == batches.payments, measured.refused
            uvloop.run(check_budgets())

    over_http = Work(lambda: send(urls[0], batches.requests), batches.payments, check, prepare)
    compare("node_http", over_http, batches.work(), ROUNDS)


def test_ledger_scale(compare, report, batches, folder):
    ledger = Ledger(folder, Shape(AGENTS, SCALE_ACCOUNTS))
    # The history goes through a node of its own at full speed, which also shows a node's memory.
    history, payments = [], 0
    while payments < SCALE_HISTORY:
        history.append(ledger.sign_request())
        payments += history[-1][1]
    with devnet_process(ledger.template) as node:
        with sampling_memory(node.process.pid) as memory_mb:
            assert send(node.url, history).paid == payments
        assert node.stop() == (0, "")
    del history
    stored = (path for path in ledger.template.rglob("*") if "signatures" not in path.parts)
    disk_bytes = sum(path.stat().st_size for path in stored)

    ledger.sign_enough(400_000)
    measure(compare, report, "ledger_scale", ledger, batches.work())
    own, runs = map(max, zip(*memory_mb, strict=True))
    report.note("ledger_scale", f"at most {own:.0f} MB resident besides mapped stores")
    report.note("ledger_scale", f"and at most {runs:.0f} MB of mapped sorted runs")
    report.note("ledger_scale", f"{disk_bytes / 1e9:.2f} GB on disk besides the signatures' window")


def send(url, requests):
    async def drive():
        async with Client(url) as client:
            await load.drive(client, load.from_list(requests), measured, HTTP_CLIENTS)

    measured = load.Measurement()
    uvloop.run(drive())
    return measured
