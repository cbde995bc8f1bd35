"""Submissions through several nodes: each runs once, and no doubt is hidden."""

import asyncio

import pytest

from sion.client import (
    USD,
    Client,
    KeyPolicy,
    NodeUnreachable,
    OutcomeUnknown,
    Refusal,
    Transfer,
    Wallet,
    failover,
)
from tests.actors import BOB
from tests.client.doors import (
    NO_QUORUM,
    losing_the_answer,
    losing_the_request,
    problem,
    saying,
    times,
)

SUBMIT = "/v1/transactions"
FAUCET = Wallet.well_known("faucet")
PAYMENT = Transfer(BOB.account, USD)


async def received(client):
    return (await client.account(BOB.account)).balance // USD - 100_000


@pytest.fixture
async def signed(client):
    return await client.sign(FAUCET, PAYMENT)


@pytest.fixture
def pauper():
    """Whatever it signs is rejected until someone gives it the fee."""
    return Wallet.generate("pauper", KeyPolicy.LATTICE)


@pytest.mark.parametrize(
    "fault", [losing_the_answer, losing_the_request, NO_QUORUM, problem(503), problem(429)]
)
async def test_the_next_node_gets_the_same_bytes(doors, both, signed, fault, unhurried):
    doors[0].fail(fault, SUBMIT)
    assert (await both.submit(signed))[0].ok
    assert doors[0].bodies == doors[1].bodies
    assert await received(both) == len(doors[0].bodies) == 1


async def test_a_paused_nodes_copy_runs_nothing_later(doors, both, signed, hasty):
    await both.status()
    order = sorted(doors, key=lambda door: door.url != both.current_url)
    late = asyncio.Event()

    async def resuming(request, forward):
        try:
            return await order[0].paused(request, forward)
        finally:
            late.set()

    order[0].fail(resuming, SUBMIT)
    assert (await both.submit(signed))[0].ok
    order[0].released.set()
    await late.wait()
    assert await received(both) == 1


async def test_a_slow_answer_is_still_taken(doors, both, signed, hasty):
    async def follower(request, forward):
        doors[0].released.set()
        return await NO_QUORUM(request, forward)

    doors[0].fail(doors[0].paused, SUBMIT)
    doors[1].fail(follower, SUBMIT)
    assert (await both.submit(signed))[0].ok
    assert len(doors[0].bodies) == 1


async def test_a_busy_node_that_answers_others_is_waited_for(doors, both, signed, monkeypatch):
    monkeypatch.setattr(failover.Endpoint, "quiet_seconds", 0)
    monkeypatch.setattr(failover, "SILENCE_SECONDS", 0.01)
    monkeypatch.setattr(failover, "HEAD_START_SECONDS", 0.01)
    monkeypatch.setattr(failover, "SLOW_SECONDS", 60)
    doors[0].fail(doors[0].paused, SUBMIT)
    asyncio.get_running_loop().call_later(0.2, doors[0].released.set)
    assert (await both.submit(signed))[0].ok
    assert doors[1].requests == []


@pytest.mark.parametrize("count", [1, 2])
async def test_what_no_node_takes_fails_long_before_the_patience_ends(doors, signed, count, brisk):
    for door in doors:
        door.fail(NO_QUORUM)
    async with Client([door.url for door in doors[:count]], patience_seconds=10**6) as client:
        with pytest.raises(NodeUnreachable, match=r"^no quorum; nothing was taken") as raised:
            await client.submit(signed)
    assert raised.value.status == 503


async def test_a_paused_node_that_was_sent_nothing_leaves_no_doubt(doors, both, signed, hasty):
    doors[0].fail(doors[0].paused, "/")
    doors[1].fail(NO_QUORUM)
    with pytest.raises(NodeUnreachable, match=r"no quorum.*nothing was taken"):
        await both.submit(signed)
    assert doors[0].bodies == []


@pytest.mark.parametrize("doubt", [losing_the_request, problem(503), problem(500)])
@pytest.mark.parametrize("afterwards", [NO_QUORUM, problem(400)])
async def test_one_doubtful_attempt_makes_the_outcome_unknown(doors, signed, doubt, afterwards):
    async def doubtful_once(request, forward):
        doors[0].fail(afterwards)
        return await doubt(request, forward)

    doors[0].fail(doubtful_once)
    doors[1].fail(afterwards)
    async with Client([door.url for door in doors], patience_seconds=0.1) as client:
        with pytest.raises(OutcomeUnknown, match=signed.digests[0].hex()):
            await client.submit(signed)


async def test_doubt_gets_the_whole_patience(doors, both, signed, monkeypatch):
    monkeypatch.setattr("sion.client.sending.UNTAKEN_RETRY_SECONDS", 0)
    doors[0].fail(losing_the_request, SUBMIT)
    doors[1].fail(times(2, NO_QUORUM), SUBMIT)
    assert (await both.submit(signed))[0].ok


async def test_a_rejection_settles_nothing_while_a_copy_is_lost(doors, both, pauper, unhurried):
    signed = await both.sign(pauper, PAYMENT)
    assert (await both.submit(signed))[0].outcome.refusal is Refusal.FEE_UNAFFORDABLE
    doors[0].fail(losing_the_request, SUBMIT)
    with pytest.raises(OutcomeUnknown, match=r"one copy was rejected .*another got no answer"):
        await both.submit(signed)


async def test_a_rejection_for_good_settles_it(client, doors, both, signed, unhurried):
    await client.advance(21)
    doors[0].fail(losing_the_request, SUBMIT)
    assert (await both.submit(signed))[0].outcome.refusal is Refusal.EXPIRED


@pytest.mark.parametrize("funded", [False, True])
async def test_a_rejection_waits_for_the_copy_under_way(client, doors, both, pauper, funded, hasty):
    signed = await client.sign(pauper, PAYMENT)
    arrived = asyncio.Event()

    async def slow(request, forward):
        arrived.set()
        return await doors[0].paused(request, forward)

    async def rejecting(request, forward):
        await arrived.wait()
        response = await forward()
        if funded:
            await client.faucet(pauper.account, 2 * USD)
        asyncio.get_running_loop().call_later(0.05, doors[0].released.set)
        return response

    doors[0].fail(slow, SUBMIT)
    doors[1].fail(rejecting, SUBMIT)
    (result,) = await both.submit(signed)
    assert result.outcome.status == ("success" if funded else "rejected")
    assert await received(client) == funded


async def test_what_ran_for_one_copy_is_not_lost_to_a_late_rejection(
    client, doors, both, pauper, hasty
):
    funded_later = await client.sign(pauper, PAYMENT)
    never = await client.sign(Wallet.generate("other", KeyPolicy.LATTICE), PAYMENT)
    rejected = asyncio.Event()

    async def answering_late(request, forward):
        response = await forward()
        rejected.set()
        await doors[0].released.wait()
        return response

    async def running(request, forward):
        await rejected.wait()
        await client.faucet(pauper.account, 2 * USD)
        response = await forward()
        asyncio.get_running_loop().call_later(0.05, doors[0].released.set)
        return response

    doors[0].fail(answering_late, SUBMIT)
    doors[1].fail(running, SUBMIT)
    (first,), (second,) = await both.submit_envelopes([funded_later.envelope, never.envelope])
    assert (first.status, second.status) == ("success", "rejected")


async def test_expired_is_not_believed_of_a_node_without_the_history(client, doors, signed):
    await client.advance(21)
    doors[0].fail(saying(history_from_pulse=21), SUBMIT + "/")
    async with Client(doors[0].url) as forgetful:
        with pytest.raises(OutcomeUnknown, match="no earlier history"):
            await forgetful.submit(signed)


async def test_expired_is_not_believed_before_a_certified_header_says_so(client, doors, signed):
    await client.advance(21)
    doors[0].fail(saying(certified_pulse=signed.valid_until), SUBMIT + "/")
    async with Client(doors[0].url) as early:
        with pytest.raises(OutcomeUnknown, match="no certified block"):
            await early.submit(signed)


async def test_an_expired_batch_is_a_rejection(client):
    batch = await client.sign(FAUCET, *[PAYMENT] * 3)
    await client.advance(21)
    assert [each.outcome.refusal for each in await client.submit(batch)] == [Refusal.EXPIRED] * 3


async def test_a_clock_is_not_advanced_twice(client, doors, both, unhurried):
    doors[0].fail(losing_the_answer, "/v1/advance")
    with pytest.raises(NodeUnreachable):
        await both.advance(3)
    assert (await client.status()).pulse == 3
