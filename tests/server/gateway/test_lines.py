"""The gateway's side of a message's way. The tests play the host."""

import asyncio

from sion.client import Client
from sion.server.gateway import lines
from sion.server.gateway import protocol as p
from sion.server.gateway.standing import STANDING_SECONDS
from tests.server.served import events_of

FAILURE = {"error": "no luck", "status": 418}


async def report(gate, token, delivery, status=200, start=0, texts=(), **ending):
    events = [("delta", {"text": text}) for text in texts]
    body = {"attempt": "a", "start": start, "events": events, **ending}
    return await gate(p.REPORTS.format(number=delivery["number"]), body, status, token)


async def test_a_message_is_given_until_it_is_held_and_only_to_one_machine(gate, monkeypatch):
    monkeypatch.setattr(lines, "POLL_SECONDS", 0.05)
    first, asking = await gate.lease(), gate.say("Hello?", 418)
    while not (given := await gate.poll(first)):
        pass
    assert await gate.poll(first) == given
    assert await gate.poll(first, holding=[given[0]["number"]]) == []
    assert await gate.poll(await gate.lease()) == given

    elsewhere = await gate.lease(machine="2" * 64)
    assert "another host" in await gate.poll(first, 409)
    assert await gate.poll(elsewhere) == []
    await report(gate, elsewhere, given[0], 404, failure=FAILURE)
    await report(gate, first, given[0], failure=FAILURE)
    assert await asking == "no luck"


async def test_a_report_that_is_sent_again_shows_once(gate):
    token = await gate.lease()

    async def stream():
        async with gate.request(
            "/v1/profiles/helper/messages", {"text": "Hi", "stream": True}
        ) as r:
            return await events_of(r)

    streaming = asyncio.create_task(stream())
    (delivery,) = await gate.poll(token)
    for start, texts in ((0, "ab"), (0, "ab"), (2, "c"), (0, "ab"), (2, "cd")):
        await report(gate, token, delivery, start=start, texts=texts)
    await report(gate, token, delivery, 400, events=[("done\ndata: forged", {})])
    await report(gate, token, delivery, texts="e", attempt="after a restart", failure=FAILURE)
    *deltas, (notice, _), again, last = await streaming
    assert deltas == [("delta", {"text": text}) for text in "abcd"]
    assert (notice, again, last) == ("notice", ("delta", {"text": "e"}), ("error", FAILURE))


async def test_each_wait_ends_and_says_whether_the_message_may_have_run(gate):
    token = await gate.lease()
    asking = gate.say("Hello?", 502)
    await gate.poll(token)
    unfetched = gate.say("Anyone?", 503)
    await asyncio.wait([unfetched], timeout=0.1)
    gate.now += lines.SILENCE_SECONDS + 1
    assert "may have run" in await asking
    assert "send it again" in await unfetched
    assert "not connected" in await gate.say("Hello?", 503)

    token, asking = await gate.lease(), gate.say("Think long.", 504)
    (delivery,) = await gate.poll(token)
    assert delivery["message"]["text"] == "Think long."
    for _ in range(lines.ANSWER_SECONDS // 100):
        gate.now += 100
        await report(gate, token, delivery)
    gate.now += 1
    assert "may have run" in await asking

    token, asking = await gate.lease(), gate.say("Last.", 502)
    await gate.poll(token)
    await gate.stop()
    assert "stopping" in await asking


async def test_a_full_queue_refuses_all_but_a_stop(gate, monkeypatch):
    monkeypatch.setattr(lines, "QUEUE_MAX", 1)
    token, asking = await gate.lease(), gate.say("Hello?", 418)
    (first,) = await gate.poll(token)
    await gate.say("And?", 429)
    stopping = gate.say("/stop", 418)
    (second,) = await gate.poll(token, holding=[first["number"]])
    for delivery in (first, second):
        await report(gate, token, delivery, failure=FAILURE)
    await asyncio.gather(asking, stopping)
    monkeypatch.setattr(lines, "QUEUE_BYTES_MAX", 100)
    await gate.say("x" * 100, 429)


async def test_standing_is_kept_five_seconds_and_is_checked_again_at_the_hand_over(gate, sion):
    token, queued = await gate.lease(), gate.say("Hello?", 403)
    await sion("agent suspend alice helper")
    gate.now += STANDING_SECONDS - 0.1
    (delivery,) = await gate.poll(token)
    await report(gate, token, delivery, failure={"error": "answered", "status": 403})
    assert await queued == "answered"

    queued = gate.say("Hello?", 403)
    await asyncio.wait([queued], timeout=0.1)
    gate.now += 0.1
    assert "suspended" in await gate.poll(token, 403)
    assert "suspended" in await queued
    await gate(p.PROOFS, await gate.proof(), 403)


async def test_rotated_keys_end_a_lease(gate, sion):
    token, stolen = await gate.lease(), await gate.proof()
    await sion("keys rotate helper")
    gate.now += STANDING_SECONDS
    assert "rotated" in await gate.poll(token, 401)
    assert "no longer" in await gate(p.PROOFS, stolen, 401)


async def test_nothing_passes_while_the_ledger_cannot_be_asked(gate, helper, dead_url, monkeypatch):
    token = await gate.lease()
    gate.now += STANDING_SECONDS
    async with Client(dead_url) as dead:
        monkeypatch.setattr(helper.client.light, "agent", dead.light.agent)
        assert "ledger" in await gate.say("Hello?", 503)
        await gate.poll(token, 503)
