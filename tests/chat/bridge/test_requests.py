import asyncio

import pytest

from sion.agent import Level
from sion.channels import Author, SendFailed
from tests.agent.rigs import pay
from tests.chat.bridge.rigs import ERIN, until

REFUSAL = "Nothing was decided"


@pytest.fixture
async def desk(desk):
    await desk.hire(level=Level.L5)
    desk.model.steps = [pay("2"), "Paid.", pay("3"), "Paid again."]
    return desk


async def record_of(desk, conversation="telegram:1"):
    async with desk.opened():
        session = await desk.chats.session_of("helper", conversation)
    return await desk.runtimes.shared.store.find(session)


async def test_a_request_is_approved_in_the_chat_after_a_restart(desk):
    desk.say("m1")
    (asked,) = await desk.once()
    assert "ledger_pay" in asked
    desk.say("/approve")
    assert await desk.once() == ["Paid."]
    assert [each.by for each in (await record_of(desk)).decisions] == ["telegram:7"]


async def test_only_a_proven_handle_on_the_list_decides(desk):
    approvers = frozenset({"@Dana"})
    desk.say("m1", "-1", author=ERIN)
    await desk.once()
    for author in (ERIN, Author("dana", ())):
        for text in ("/approve", "/approve always", "/decline no"):
            desk.say(text, "-1", author=author)
    assert len(await desk.once(approvers=approvers)) == 6
    assert not (await record_of(desk, "telegram:-1")).decisions
    desk.say("/approve", "-1")
    assert await desk.once(approvers=approvers) == ["Paid."]


@pytest.mark.parametrize("text", ["/approve", "/decline no"])
async def test_a_decision_that_was_heard_before_its_request_decides_nothing(desk, text):
    desk.say("m1")
    desk.say(text)
    assert (await desk.once())[1].startswith(REFUSAL)
    record = await record_of(desk)
    assert not record.decisions
    desk.say(f"/approve {record.waiting.request}")
    assert await desk.once() == ["Paid."]


async def test_nor_does_one_that_was_written_before_and_came_late(desk):
    desk.say("m1")
    await desk.once()
    desk.say("/approve", at_seconds=desk.time.now - 10)
    assert (await desk.once())[0].startswith(REFUSAL)


async def test_a_second_approval_does_not_approve_the_next_request(desk):
    desk.model.steps = [pay("2"), pay("3")]
    desk.say("m1")
    await desk.once()
    desk.say("/approve")
    desk.say("/approve")
    asked, refused = await desk.once()
    assert ("ledger_pay" in asked, refused.startswith(REFUSAL)) == (True, True)
    assert len((await record_of(desk)).decisions) == 1


@pytest.mark.parametrize("is_final", [True, False])
async def test_a_request_that_could_not_be_posted_is_not_approved(desk, is_final):
    desk.time.jumps = True
    desk.service.faults["1"] = [SendFailed("no", final=is_final)] * (1 if is_final else 3)
    desk.say("m1")
    await desk.once()
    desk.say("/approve")
    desk.service.faults["1"] = [] if is_final else [SendFailed("no")]
    desk.time.jumps = False
    async with desk.serving():
        if not is_final:
            await desk.time.wake(0.5)
        assert (await desk.has_posted(2))[1].startswith(REFUSAL)


async def test_an_approval_may_come_before_the_post_is_confirmed(desk):
    async def approve_at_once():
        desk.say("/approve")
        await until(lambda: any(each.is_begun for each in desk.bridge.store.load().heard))
        await asyncio.sleep(0.01)

    desk.service.faults["after a post"] = [approve_at_once]
    async with desk.serving():
        desk.say("m1")
        assert (await desk.has_posted(2))[1] == "Paid."
