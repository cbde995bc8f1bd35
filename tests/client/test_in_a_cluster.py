"""A client of four real validators."""

import asyncio
import os
from contextlib import aclosing

import pytest

from sion.client import USD, Client, NodeError
from tests.actors import BOB, proxy
from tests.client.doors import Door, losing_the_answer
from tests.commands import ids_in, invoke
from tests.node.cluster.rig import running_cluster


@pytest.fixture
async def cluster(tmp_path):
    async with running_cluster(tmp_path, pulse_ms=3_600_000) as running:
        yield running


async def test_payments_and_their_events_outlast_the_first_node(cluster):
    async with (
        cluster.client(0, 1, 2, 3) as client,
        aclosing(client.follow(0, BOB.account)) as events,
    ):
        before = await client.faucet(BOB.account, USD)
        assert (await anext(events)).position == before.outcome.position
        await cluster.stop(gone := cluster.urls.index(client.current_url))
        after = await client.faucet(BOB.account, USD)
        assert (await anext(events)).position == after.outcome.position
        assert (await client.light.account(BOB.account)).value.balance == 100_002 * USD
        assert client.current_url != cluster.urls[gone]
        assert await client.evidence() == []


async def test_a_light_client_follows_a_decision_whose_first_answer_is_lost(cluster):
    door, decision = Door(), cluster.decision(cluster.validators.members[1:])
    door.fail(losing_the_answer, "/v1/decisions")
    async with (
        proxy(cluster.urls[1], door.interfere) as url,
        Client([url, *cluster.urls[2:]]) as client,
    ):
        paid = await client.faucet(BOB.account, USD)
        assert (await client.light.validators()).value == cluster.genesis.first_validators
        assert (await client.enact(decision)).epoch == 1
        assert (await client.light.validators()).value == decision.decision.validators
        await cluster.level()
        assert (await client.faucet(BOB.account, USD)).ok
        trust = (await client.light.receipt(paid.outcome.digest)).trust
        assert (trust.header.epoch, trust.newest.epoch, trust.total_stake) == (0, 1, 300_000)
    async with cluster.client(1) as late:
        with pytest.raises(NodeError, match="the chain is in epoch 1"):
            await late.enact(cluster.decision(deciders=cluster.genesis.first_validators))

    assert "of epoch 1" in (await asyncio.to_thread(invoke, "verify --node", cluster.urls[1])).out
    status = await asyncio.to_thread(invoke, "status --node", cluster.urls[1])
    ids_in(
        status,
        f"node        {cluster.urls[1]}, sion …",
        "role        validator",
        *("chain …", "height …", "pulse …", "epoch       1", "validators  3; …"),
        *(f"  <8>  {url}, height <n>, reachable, pid {os.getpid()}" for url in cluster.urls[1:]),
        "verifier …",
    )
