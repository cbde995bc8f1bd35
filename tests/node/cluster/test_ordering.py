"""What the log can and cannot make honest validators do."""

import asyncio
import time
from contextlib import aclosing, suppress

import pytest

from sion.client import USD, NodeError, Pay, Refusal, Suspend, Transfer, Wallet
from sion.ledger.devnet import PERSON_BALANCE
from sion.node.cluster import ordering, replica
from sion.node.cluster.etcd import EtcdSettings
from sion.node.cluster.log import Compacted
from tests.agent.rigs import register_helper
from tests.node.cluster.etcd_rig import needs_etcd, until
from tests.node.cluster.rig import (
    ALICE,
    BOB,
    entry_of,
    paid,
    pay,
    running_cluster,
    signed_transfer,
)

CAROL = Wallet.well_known("carol")
HOUR_MS = 3_600_000


@pytest.fixture
async def cluster(tmp_path):
    async with running_cluster(tmp_path) as running:
        yield running


async def chartered(client):
    wallets = await client.wallets()
    wallet = wallets.create("helper")
    return wallet, await register_helper(client, wallets, wallet)


async def has_its_start(log, name):
    with suppress(Compacted):
        async with aclosing(log.read(name, 0)) as entries:
            return bool(await anext(entries))
    return False


@needs_etcd
async def test_a_dishonest_validators_entries_move_no_money(tmp_path, etcd, connect, monkeypatch):
    monkeypatch.setattr(ordering, "COMPACT_SECONDS", 0.1)
    log, settings = connect(etcd.urls), EtcdSettings(tuple(etcd.urls))
    async with running_cluster(tmp_path, etcd=settings) as cluster, cluster.client() as client:
        wallet, agent = await chartered(client)
        budget = (await client.agent(agent)).agent.allotment.remaining
        honest = await client.sign(ALICE, Transfer(CAROL.account, USD))
        forgeries = [bytearray(honest.envelope) for _ in range(3)]
        forgeries[0][-1] ^= 1  # the hash-based signature
        forgeries[1][-18_000] ^= 1  # the lattice one
        forgeries[2][-19_515] ^= 1  # the amount
        outside = [
            await client.sign(wallet, Pay(agent, CAROL.account, USD)),
            await client.sign(wallet, Pay(agent, BOB.account, 11 * USD)),
            await client.sign(BOB, Pay(agent, BOB.account, USD)),
        ]
        requests = [[*map(bytes, forgeries), b"", b"junk"], [each.envelope for each in outside]]
        unsigned = bytearray(entry_of(cluster, 3, requests=[[honest.envelope]]))
        unsigned[1] = 0  # in another validator's name
        stale = entry_of(cluster, 3, time_ms=1, requests=[[honest.envelope]])
        for entry in (b"junk", bytes(unsigned), stale, entry_of(cluster, 3, requests=requests)):
            await log.append(cluster.log_name, "3", entry)

        await pay(cluster, 1)
        await cluster.level()
        refusals = [(await client.transaction(x.digests[0])).outcome.refusal for x in outside]
        assert refusals == [
            Refusal.PAYEE_NOT_ALLOWED,
            Refusal.ABOVE_PAYMENT_LIMIT,
            Refusal.NOT_THE_AGENT,
        ]
        assert (await client.light.account(CAROL.account)).value.balance == PERSON_BALANCE
        assert (await client.light.agent(agent)).value.agent.allotment.remaining == budget

        # A request too large for one of etcd's values stays in one block.
        envelopes = [await signed_transfer(cluster) for _ in range(3)] * 40
        outcomes = [each for (each,) in await client.submit_envelopes(envelopes)]
        assert outcomes == outcomes[:3] * 40
        assert len({outcome.height for outcome in outcomes}) == 1

        monkeypatch.setattr(ordering, "RETAIN_SECONDS", 0)
        async with asyncio.timeout(60):
            while await has_its_start(log, cluster.log_name):  # noqa: ASYNC110
                await asyncio.sleep(0.05)
        await cluster.stop(2)
        await pay(cluster, 0)
        await cluster.start(2)
        await cluster.stop(0)
        await pay(cluster, 2)


async def test_the_same_bytes_run_once_whichever_validators_get_them(cluster):
    envelope = await signed_transfer(cluster)
    spoilt = envelope[:-1] + bytes([envelope[-1] ^ 1])

    async def submit(index):
        async with cluster.client(index) as client:
            return await client.submit_envelopes([b"junk", envelope, spoilt])

    answers = await asyncio.gather(*map(submit, range(4)))
    refusals = {tuple(each.refusal for (each,) in answer) for answer in answers}
    assert refusals == {(Refusal.UNKNOWN_VERSION, None, Refusal.BAD_SIGNATURE)}
    assert len({answer[1][0] for answer in answers}) == 1
    assert await paid(cluster, 2) == 1

    head = await cluster.level()
    async with cluster.client() as client:
        await client.submit_envelopes([spoilt])
    assert cluster[0].replica.copy.head == head, "a bad signature costs the cluster no block"


async def test_a_suspension_goes_ahead_of_the_payments_in_its_block(cluster):
    async with cluster.client() as client:
        wallet, agent = await chartered(client)
        payment = await client.sign(wallet, Pay(agent, BOB.account, USD))
        suspension = await client.sign(ALICE, Suspend(agent))
        await cluster.level()
        for index, signed in enumerate((payment, suspension)):
            cluster.log.put(
                cluster.log_name, entry_of(cluster, index, requests=[[signed.envelope]])
            )
        await pay(cluster)
        result = await client.transaction(payment.digests[0])
    assert result.outcome.refusal == Refusal.CHARTER_SUSPENDED


@pytest.mark.parametrize("ahead_ms", [HOUR_MS, -HOUR_MS])
async def test_one_clock_neither_moves_nor_freezes_the_pulse(tmp_path, monkeypatch, ahead_ms):
    async with running_cluster(tmp_path, pulse_ms=100) as cluster:
        cluster[0].clock.ahead_ms = ahead_ms
        for _ in range(3):
            before_ms = time.time_ns() // 10**6
            async with cluster.client(1) as client:
                await asyncio.sleep(0.1)
                header = (await client.light.header()).header
            assert before_ms <= header.time_ms <= time.time_ns() // 10**6

        await until(lambda: not cluster[0].is_ready)
        monkeypatch.setattr(replica, "PATIENCE_SECONDS", 0.1)
        async with cluster.client(0, patience_seconds=0.1) as client:
            assert abs((await client.status()).pulse - cluster[1].replica.pulse) < 100
            with pytest.raises(
                NodeError, match=r"clock is 3[56]\d\d s (ahead of|behind) the others"
            ):
                await client.send(ALICE, Transfer(BOB.account, USD))


async def test_an_idle_chain_seals_nothing(cluster):
    await pay(cluster)
    head = await cluster.level()
    await asyncio.sleep(0.2)
    entries = len(cluster.log.entries)
    await asyncio.sleep(0.4)
    assert (await cluster.level(), len(cluster.log.entries)) == (head, entries)
