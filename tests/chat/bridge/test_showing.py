import asyncio

import pytest

from sion.channels import SendFailed
from sion.channels.adapters import Ability, Mark
from sion.chat.bridge import station
from tests.chat.bridge.rigs import until

ALL = Ability.TYPING | Ability.STREAMING | Ability.REACTIONS


async def test_typing_a_preview_and_marks_give_way_to_the_reply(desk):
    desk.can(ALL)
    async with desk.serving():
        message = await desk.hold("m1")
        await desk.time.wake(1)
        assert await desk.has_posted(1) == ["Half of it"]
        await desk.time.wake(3)
        await until(lambda: len(desk.service.typed) == 2)
        assert desk.service.marks[message.id] == [Mark.SEEN]
        desk.model.may_end.set()
        await until(lambda: desk.service.marks[message.id] == [Mark.SEEN, Mark.ANSWERED])
    assert desk.texts() == ["Heard m1"]


async def test_after_a_restart_the_reply_replaces_the_half_written_one(desk):
    desk.can(Ability.STREAMING)
    async with desk.serving():
        await desk.hold("m1")
        await desk.time.wake(1)
        await desk.has_posted(1)
        desk.say("/help")
        await desk.has_posted(2)
    desk.model.may_end.set()
    desk.say("m2", "2")
    await desk.once()
    assert (desk.texts("1")[0], len(desk.texts("1"))) == ("Heard m1", 2)
    desk.say("m3")
    assert await desk.once() == ["Heard m3"]


async def test_a_preview_that_is_on_its_way_as_the_run_ends_is_replaced_too(desk):
    async def end_meanwhile():
        desk.model.may_end.set()
        await until(lambda: not desk.chats.is_running("helper", "telegram:1"))

    desk.can(Ability.STREAMING)
    desk.service.faults["preview"] = [end_meanwhile]
    async with desk.serving():
        await desk.hold("m1")
        await desk.time.wake(1)
        await until(lambda: "Heard m1" in desk.texts())
    assert desk.texts() == ["Heard m1"]


async def test_a_preview_does_not_overtake_a_reply_that_is_not_sent(desk):
    desk.can(Ability.STREAMING)
    may_post = asyncio.Event()
    desk.service.faults["1"] = [SendFailed("502"), may_post.wait]
    async with desk.serving():
        desk.say("m1")
        await until(lambda: desk.service.tries)
        await desk.hold("m2")
        await desk.time.wake(1)
        await until(lambda: len(desk.service.tries) == 2)
        may_post.set()
        await until(lambda: not desk.bridge.store.load().outbox)
        await desk.time.wake(1)
        assert await desk.has_posted(2) == ["Heard m1", "Half of it"]


@pytest.mark.parametrize("fault", [RuntimeError("broken"), asyncio.Future], ids=["fails", "hangs"])
async def test_none_of_them_holds_up_or_fails_an_answer(desk, fault, monkeypatch):
    monkeypatch.setattr(station, "GRACE_SECONDS", 0.01)
    desk.can(ALL)
    faults = desk.service.faults
    faults |= {"typing": [fault], "preview": [fault], "react": [fault]}
    async with desk.serving():
        await desk.hold("m1")
        await desk.time.wake(1)
        await until(lambda: not any(faults.values()))
        desk.model.may_end.set()
        assert await desk.has_posted(1) == ["Heard m1"]
