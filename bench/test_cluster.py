"""Four validator processes over three of etcd, all on this machine's cores beside the sender."""

import asyncio
import re
import shutil
import statistics
import time
from contextlib import AsyncExitStack
from dataclasses import replace

import aiohttp
import pytest
import uvloop

from bench.ledgers import AGENTS, PAYEES, REQUEST_BYTES, ROUNDS, SECONDS_MIN
from bench.processes import cpu_seconds, resident_mb
from bench.timing import Work
from sion.client import USD, Client, Transfer, Wallet
from sion.node.devnet import Settings
from sion.ops import load
from sion.ops.cluster_devnet import serve_cluster
from sion.ops.workload import Shape
from tests.node.cluster.etcd_rig import needs_etcd

pytestmark = needs_etcd

VALIDATORS = 4
REQUESTS_OPEN = 8
"""At each validator."""
LOSSES = 5
TRANSFERS = 40
ALICE, BOB = Wallet.well_known("alice"), Wallet.well_known("bob")


class Cluster:
    def __init__(self, runner, devnet, clients):
        self.run, self.devnet, self.clients = runner.run, devnet, clients

    async def level(self):
        """Waits for the slowest validator, and returns the header that all four prove."""
        while True:
            proven = [await client.light.header(current=False) for client in self.clients]
            if len(headers := {each.newest for each in proven}) == 1:
                return headers.pop()
            await asyncio.sleep(0.005)

    async def executed(self):
        """For each validator, the successes in blocks whose signatures it verified itself."""
        async with aiohttp.ClientSession() as http:
            pages = [await (await http.get(f"{x.url}/metrics")).text() for x in self.clients]
        pattern = r'sion_transactions_total\{status="success"\} (\S+)'
        return [int(float(re.search(pattern, page)[1])) for page in pages]

    def cpu_seconds(self):
        groups = self.devnet.validators.pids, self.devnet.etcd.pids
        return [*(sum(map(cpu_seconds, pids)) for pids in groups), time.process_time()]


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.setenv("SION_HOME", str(tmp_path / "home"))
    serving = serve_cluster(tmp_path / "devnet", Settings(VALIDATORS), ("127.0.0.1", 0))
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        stack = AsyncExitStack()
        try:
            devnet = runner.run(stack.enter_async_context(serving))
            clients = [Client(url, remember=False) for url in devnet.validators.urls]
            for client in clients:
                stack.push_async_callback(client.close)
            yield Cluster(runner, devnet, clients)
        finally:
            runner.run(stack.aclose())
    shutil.rmtree(tmp_path)


class Payments:
    """Each run pays new ones, on the same running cluster, through all four validators."""

    def __init__(self, cluster):
        self.cluster, self.shape = cluster, Shape(AGENTS, PAYEES)
        self.workload = cluster.run(load.set_up(cluster.clients[0], self.shape))
        self.latencies, self.cpu_shares = [], []

    def work(self, payments):
        cluster, measured, requests, before = self.cluster, load.Measurement(), [], {}
        pipeline = REQUEST_BYTES // self.shape.signed_bytes(self.shape.batch)

        def prepare():
            signing = load.sign_requests(self.workload, payments, pipeline, lambda _: None)
            requests[:] = cluster.run(signing)
            cluster.run(cluster.level())
            measured.__init__()
            before.update(executed=cluster.run(cluster.executed()), cpu=cluster.cpu_seconds())

        async def pay():
            async with asyncio.TaskGroup() as group:
                for index, client in enumerate(cluster.clients):
                    share = load.from_list(requests[index::VALIDATORS])
                    group.create_task(load.drive(client, share, measured, REQUESTS_OPEN))
            await cluster.level()

        def check(_):
            spent = [x - y for x, y in zip(cluster.cpu_seconds(), before["cpu"], strict=True)]
            self.cpu_shares = [each / sum(spent) for each in spent]
            self.latencies = measured.latency_ms(50), measured.latency_ms(99)
            assert measured.paid == payments, measured.refused
            assert cluster.run(cluster.executed()) == [x + payments for x in before["executed"]]
            cluster.run(load.check_budgets(cluster.clients[-1], self.workload))

        return Work(lambda: cluster.run(pay()), payments, check, prepare)


def test_cluster(compare, report, batches, cluster):
    payments = Payments(cluster)
    count = int(1.5 * SECONDS_MIN * payments.work(300_000).rate())
    solo = batches.work()
    row = compare("cluster", payments.work(count), replace(solo, count=solo.count / 4), ROUNDS)
    report.note("cluster", f"{count:,} payments in {count / row.rate:.1f} s a run")
    report.note("cluster", "latency {:.0f} ms, p99 {:.0f} ms".format(*payments.latencies))
    shares = "validators {:.0%}, etcd {:.0%}, the sender {:.0%}".format(*payments.cpu_shares)
    report.note("cluster", f"CPU: {shares}")
    memory = max(map(resident_mb, cluster.devnet.validators.pids))
    report.note("cluster", f"then at most {memory:.0f} MB resident in a validator")


def test_cluster_recovery(report, cluster):
    """From `kill -9` of etcd's leader to the answer for a transfer that is sent right after it."""
    etcd, client, sent = cluster.devnet.etcd, cluster.clients[0], []

    def transfer_seconds(fault=lambda: None):
        signed = cluster.run(client.sign(ALICE, Transfer(BOB.account, USD)))
        started = time.perf_counter()
        fault()
        sent.extend(cluster.run(client.submit(signed)))
        return time.perf_counter() - started

    opening = cluster.run(client.account(BOB.account)).balance
    idle = statistics.median(transfer_seconds() for _ in range(TRANSFERS))
    recoveries = []
    for _ in range(LOSSES):
        leader = etcd.leader()
        recoveries.append(transfer_seconds(lambda leader=leader: etcd.kill(leader)))
        etcd.start(leader)
        time.sleep(3)
    assert all(result.ok for result in sent)
    assert cluster.run(client.account(BOB.account)).balance == opening + len(sent) * USD

    report.note(
        "cluster", f"a signed transfer on an idle cluster is answered in {idle * 1000:.0f} ms"
    )
    report.note(
        "cluster",
        f"recovery from the loss of etcd's leader: {statistics.median(recoveries):.2f} s, "
        f"{min(recoveries):.2f} to {max(recoveries):.2f} over {LOSSES} losses",
    )
    pids = cluster.devnet.validators.pids
    before = sum(map(cpu_seconds, pids))
    time.sleep(10)
    share = (sum(map(cpu_seconds, pids)) - before) / 10 / VALIDATORS
    memory = max(map(resident_mb, pids))
    report.note("cluster", f"an idle validator: {memory:.0f} MB, {share:.1%} of a core")
