"""Reads through several nodes."""

import asyncio

import pytest
from aiohttp import web

from sion.client import (
    USD,
    BadProof,
    Client,
    NodeError,
    NodeUnreachable,
    OutcomeUnknown,
    Transfer,
    Unseen,
    failover,
)
from sion.trust.reader import Unanswered
from tests.actors import ALICE, BOB
from tests.client.doors import NO_QUORUM, losing_the_request, problem, saying, times

BOB_AT_GENESIS = 100_000 * USD


@pytest.mark.parametrize(
    "fault", [losing_the_request, NO_QUORUM, problem(500), problem(429), saying(objects=1)]
)
async def test_a_read_moves_on_and_stays_there(doors, both, fault, unhurried):
    await both.status()
    assert doors[1].requests == []
    doors[0].fail(fault)
    assert (await both.account(BOB.account)).balance == BOB_AT_GENESIS
    doors[0].fail(None)
    doors[0].requests.clear()
    await both.status()
    assert (both.current_url, doors[0].requests) == (doors[1].url, [])


async def test_a_paused_node_is_passed_over(doors, both, hasty):
    doors[0].fail(doors[0].paused, "/")
    assert (await both.account(BOB.account)).balance == BOB_AT_GENESIS
    assert both.current_url == doors[1].url


async def test_callers_who_give_up_early_still_get_past_a_paused_node(doors, both, monkeypatch):
    monkeypatch.setattr(failover, "HEAD_START_SECONDS", 0.01)
    monkeypatch.setattr(failover, "SILENCE_SECONDS", 0.3)
    doors[0].fail(doors[0].paused, "/")
    async with asyncio.timeout(15):
        while not doors[1].requests:
            reading = asyncio.create_task(both.status())
            await asyncio.wait([reading], timeout=0.1)
            reading.cancel()


async def test_an_absence_is_an_answer(doors, both, unhurried):
    with pytest.raises(NodeError, match=r"^there is no agent") as raised:
        await both.agent(bytes(32))
    assert (raised.value.status, doors[1].requests) == (404, [])


async def test_a_short_outage_is_sat_out(doors, monkeypatch):
    monkeypatch.setattr(failover, "READ_RETRY_SECONDS", 30)
    doors[0].fail(times(2, NO_QUORUM))
    async with Client(doors[0].url) as client:
        assert (await client.account(BOB.account)).balance == BOB_AT_GENESIS


async def test_a_read_that_gets_429_waits_as_told_and_asks_again(doors, brisk):
    async def busy(request, forward):
        return web.json_response({"error": "busy"}, status=429, headers={"Retry-After": "1"})

    doors[0].fail(times(1, busy), "/v1/accounts")
    clock = asyncio.get_running_loop().time
    async with Client(doors[0].url) as client:
        started = clock()
        assert (await client.account(BOB.account)).balance == BOB_AT_GENESIS
    assert clock() - started > 0.99
    assert len(doors[0].asked("/v1/accounts")) == 2


async def test_a_read_that_always_gets_429_ends_with_the_clients_patience(doors):
    doors[0].fail(problem(429, "busy"), "/v1/accounts")
    async with Client(doors[0].url, patience_seconds=0.2) as client, asyncio.timeout(15):
        with pytest.raises(NodeError, match="busy") as raised:
            await client.account(BOB.account)
    assert raised.value.status == 429


async def test_a_long_outage_gives_each_nodes_reason(doors, dead_url, brisk, hasty):
    doors[0].fail(doors[0].paused, "/")
    doors[1].fail(NO_QUORUM)
    async with Client([doors[0].url, doors[1].url, dead_url]) as client:
        with pytest.raises(NodeUnreachable) as raised:
            await client.account(BOB.account)
        with pytest.raises(Unanswered, match=r"^no quorum$"):  # strangers learn no address
            await client.trust_reader().record(BOB.account, None)
    assert raised.value.status == 503
    assert f"{doors[0].url} (it does not answer); {doors[1].url} (no quorum)" in str(raised.value)


async def test_a_read_after_a_failover_names_the_highest_height_told(doors, both, unhurried):
    height = (await both.send(ALICE, Transfer(BOB.account, USD))).outcome.height
    doors[0].fail(losing_the_request)
    await both.account(BOB.account)
    assert doors[1].asked("/v1/accounts") == [{"since": str(height)}]


async def test_a_proof_after_a_failover_waits_for_that_height_too(doors, both, unhurried):
    await both.light.header()
    paid = (await both.send(ALICE, Transfer(BOB.account, USD))).outcome
    doors[0].fail(losing_the_request)
    doors[1].fail(problem(503, "behind"), "/v1/head")
    with pytest.raises(NodeUnreachable, match="behind"):
        await both.light.receipt(paid.digest)
    assert (doors[1].asked("/v1/head")[0], doors[1].asked("/v1/receipts")) == ({"since": "1"}, [])
    doors[1].fail(None)
    assert (await both.light.receipt(paid.digest)).value.result.outcome == paid
    assert doors[1].asked("/v1/receipts") == [{"since": "0"}]


async def test_a_solo_node_that_went_back_still_serves(doors, brisk):
    async with Client(doors[0].url) as client:
        doors[0].fail(times(1, saying(height=500)))
        assert (await client.status()).height == 500
        assert (await client.send(ALICE, Transfer(BOB.account, USD))).ok
        assert (await client.light.account(BOB.account)).trust.header.height == 1
        assert len((await client.events()).events) == 1


async def test_a_bad_proof_leads_to_the_next_node_and_its_height_is_dropped(doors, both, unhurried):
    doors[0].fail(saying(height=2**70, proof=None))
    await both.status()
    assert (await both.light.account(BOB.account)).value.balance == BOB_AT_GENESIS
    await both.account(BOB.account)
    assert doors[1].asked("/v1/accounts")[-1] == {}
    doors[1].fail(losing_the_request)
    with pytest.raises(BadProof, match="has no proof"):
        await both.light.account(BOB.account)


@pytest.mark.parametrize("ready", [True, False])
async def test_a_false_height_holds_up_one_read_if_a_ready_node_denies_it(
    doors, both, ready, unhurried
):
    async def as_in_a_cluster(request, forward):
        behind = int(request.query.get("since", 0)) > 0
        refuses = behind or (request.path == "/v1/ready" and not ready)
        return await (NO_QUORUM(request, forward) if refuses else forward())

    doors[0].fail(saying(height=10**9))
    await both.status()
    doors[0].fail(losing_the_request)
    doors[1].fail(as_in_a_cluster)
    for _ in range(1 if ready else 2):
        with pytest.raises(NodeUnreachable):
            await both.light.account(BOB.account)
    if ready:
        assert (await both.light.account(BOB.account)).value.balance == BOB_AT_GENESIS


@pytest.mark.parametrize("status", [400, 404])
async def test_one_nodes_refusal_hides_no_proof(doors, both, status, unhurried):
    paid = (await both.send(ALICE, Transfer(BOB.account, USD))).outcome
    doors[0].fail(problem(status, "there is no such thing"))
    assert (await both.light.receipt(paid.digest)).value.result.outcome == paid
    doors[0].fail(losing_the_request)
    with pytest.raises(NodeError, match="has no receipt") as raised:
        await both.light.receipt(bytes(32))
    assert raised.value.status == 404
    assert (await both.light.agent(bytes(32))).value is None


async def test_a_node_without_the_history_never_says_unseen(doors, both):
    paid = await both.send(ALICE, Transfer(BOB.account, USD))
    digest, forgetful = paid.outcome.digest, saying(transaction=None, history_from_pulse=50)
    doors[0].fail(forgetful, "/v1/transactions/")
    assert await both.transaction(digest) == paid
    doors[1].fail(forgetful, "/v1/transactions/")
    for valid_until in (None, 1049):
        with pytest.raises(OutcomeUnknown, match="is unknown: it has not run from Pulse 50"):
            await both.transaction(digest, valid_until)
    assert await both.transaction(digest, 1050) == Unseen(0)


async def test_what_ran_is_shown_without_a_quorum(doors, brisk):
    async def no_new_block(request, forward):
        return await (NO_QUORUM(request, forward) if "current" in request.query else forward())

    doors[0].fail(no_new_block)
    async with Client(doors[0].url) as client:
        paid = await client.send(ALICE, Transfer(BOB.account, USD))
        assert await client.transaction(paid.outcome.digest) == paid
        with pytest.raises(NodeUnreachable, match="no quorum"):
            await client.transaction(bytes(32))
