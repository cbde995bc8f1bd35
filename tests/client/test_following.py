import asyncio
from contextlib import aclosing

import aiohttp
import pytest
from aiohttp import web

from sion.client import USD, Child, NodeUnreachable, Spawn, Transfer, following, size_children
from tests.actors import ALICE, BOB, chartered
from tests.client.doors import NO_QUORUM, losing_the_request

STREAM = "/v1/events/stream"


def streaming(node, count, then=None):
    """Passes on so many events and half of the next. Then it hangs up, or waits for `then`."""

    async def answer(request, forward):
        response, left = web.StreamResponse(), count
        await response.prepare(request)
        async with aiohttp.ClientSession() as http, http.get(node.url + request.path_qs) as source:
            while left:
                line = await source.content.readline()
                await response.write(line)
                left -= line.startswith(b"data:")
        await response.write(b'data: {"posi')
        if then:
            await then.wait()
        return response

    return answer


async def taken(events, count):
    async with asyncio.timeout(30):
        return [await anext(events) for _ in range(count)]


async def test_a_stream_that_breaks_anywhere_loses_and_repeats_nothing(
    node, client, doors, both, unhurried
):
    agent = await chartered(client)
    caveats = size_children((await client.agent(agent.id)).agent, 0, [USD] * 3)
    await client.send(agent.wallet, Spawn(agent.id, tuple(Child(USD, each) for each in caveats)))
    await client.faucet(BOB.account, USD)
    expected = (await client.events()).events
    assert [event.height for event in expected] == [1, 2, 3, 3, 3, 4]
    counts = iter((1, 3, 2, 1, 4))  # a resumed stream starts with its last transaction again
    for door in doors:
        door.fail(lambda *asked: streaming(node, next(counts))(*asked), STREAM)
    async with aclosing(both.follow(0)) as events:
        assert await taken(events, len(expected)) == expected
    assert [len(door.asked(STREAM)) for door in doors] == [3, 2]


@pytest.mark.parametrize("cut_off", [False, True], ids=["paused", "cut off"])
async def test_a_quiet_node_that_is_not_ready_is_left_and_now_stays_the_same(
    node, client, doors, both, cut_off, hasty, monkeypatch
):
    monkeypatch.setattr(following, "QUIET_SECONDS", 0.05)
    await client.send(ALICE, Transfer(BOB.account, 1))
    paid = []

    async def stalling(request, forward):
        door = next(door for door in doors if door.url.endswith(request.host))
        if paid:
            return await streaming(node, 1)(request, forward)
        door.fail(NO_QUORUM if cut_off else door.paused, "/")
        paid.append(None)
        paid[0] = await client.send(ALICE, Transfer(BOB.account, USD))
        return await streaming(node, 0, door.released)(request, forward)

    for door in doors:
        door.fail(stalling, STREAM)
    async with aclosing(both.follow()) as events:
        (event,) = await taken(events, 1)
    assert event.data["amount_usd"] == "1"


async def test_it_ends_with_an_error_once_no_node_answers(node, client, doors, both):
    await client.send(ALICE, Transfer(BOB.account, USD))
    for door in doors:
        door.fail(streaming(node, 1), STREAM)
    async with aclosing(both.follow(0)) as events:
        await taken(events, 1)
        for door in doors:
            door.fail(losing_the_request)
        with pytest.raises(NodeUnreachable, match="no node can serve this"):
            await taken(events, 1)
