import pytest

from sion.channels.adapters import Ability
from sion.channels.messages import Attachment
from sion.chat.bridge import intake
from sion.chat.bridge.lanes import Lanes
from sion.chat.bridge.options import Busy
from tests.agent.rigs import call
from tests.chat.bridge.rigs import until


async def test_a_burst_is_one_turn(desk):
    async with desk.serving(debounce_seconds=0.5):
        desk.say("m1")
        await until(lambda: desk.time.slept)
        desk.time.advance(0.4)
        desk.say("m2")
        await desk.has_stored(2)
        await desk.time.wake(0.1)
        await desk.time.wake(0.4)
        assert await desk.has_posted(1) == ["Heard m1 m2"]


async def test_a_burst_that_never_ends_is_answered_all_the_same(desk):
    async with desk.serving(debounce_seconds=1):
        for number in range(11):
            desk.say(f"m{number}")
            await desk.has_stored(number + 1)
            desk.time.advance(0.95)
        assert (await desk.has_posted(1))[0].startswith("Heard m0 m1 m2 m3 m4 m5 m6 m7 m8 m9")


@pytest.mark.parametrize(
    ("busy", "replies"),
    [
        (Busy.STEER, ["Heard m1 m2 m3"]),
        (Busy.QUEUE, ["Heard m1", "Heard m2", "Heard m3"]),
        (Busy.COLLECT, ["Heard m1", "Heard m2 m3"]),
    ],
)
async def test_messages_that_come_during_a_run(desk, busy, replies):
    desk.model.steps = [call("ledger_balance")]
    async with desk.serving(busy=busy):
        await desk.hold("m1")
        desk.say("m2")
        desk.say("m3")
        await desk.has_stored(3)
        desk.model.may_end.set()
        await desk.has_stored(0)
    await desk.once()
    assert desk.texts() == replies


async def test_an_interruption_stops_the_run_and_is_the_next_turn(desk):
    async with desk.serving(busy=Busy.INTERRUPT):
        await desk.hold("m1")
        desk.say("m2")
        await until(lambda: len(desk.model.prompts) == 2)
        desk.model.may_end.set()
        await desk.has_stored(0)
    await desk.once()
    assert desk.texts() == ["Heard m1 m2"]


async def test_steering_that_comes_too_late_is_still_answered(desk):
    async with desk.serving():
        await desk.hold("m1")
        desk.say("m2")
        await desk.has_stored(2)
        desk.model.may_end.set()
        assert await desk.has_posted(2) == ["Heard m1", "Heard m2"]


async def test_a_command_or_a_file_steers_nothing_and_keeps_its_place(desk, tmp_path):
    (workspace := tmp_path / "workspace").mkdir()
    await desk.hire(workspace=str(workspace))
    desk.model.steps, desk.service.files["a"] = [call("ledger_balance")], b"text"
    async with desk.serving():
        await desk.hold("m1")
        desk.say("m2", attachments=(Attachment("a.txt", "a"),))
        desk.say("/new")
        desk.say("m3")
        await desk.has_stored(4)
        desk.model.may_end.set()
        first, second, _, last = await desk.has_posted(4)
    assert (first, second, last) == ("Heard m1", "Heard m2", "Heard m3")
    assert "m2" not in desk.model.seen


async def test_a_backlog_is_queued_by_when_it_was_written(desk):
    for text, seconds in (("m1", -60), ("m2", -59), ("m3", -30)):
        desk.say(text, at_seconds=desk.time.now + seconds)
    desk.time.jumps = True
    assert await desk.once(busy=Busy.QUEUE, debounce_seconds=0.5) == ["Heard m1 m2", "Heard m3"]


async def test_no_more_than_so_many_run_at_once(desk):
    async with desk.serving(parallel=2):
        await desk.hold("m1")
        await desk.hold("m2", "2")
        desk.say("m3", "-1")
        desk.say("/help", "-1")
        await desk.has_posted(1)
        assert (desk.model.writing, len(desk.model.prompts)) == (2, 2)
        desk.model.may_end.set()
        assert sorted((await desk.has_posted(4))[1:]) == ["Heard m1", "Heard m2", "Heard m3"]


async def test_a_chat_with_many_threads_takes_turns_with_the_others(desk):
    for number in range(1, 6):
        desk.say(f"m{number}", "-1", thread=str(number))
    desk.say("m6")
    assert (await desk.once(parallel=1)).index("Heard m6") == 2


async def test_stop_cuts_the_model_off_and_drops_what_waits(desk):
    async with desk.serving(busy=Busy.QUEUE, parallel=1):
        await desk.hold("m1")
        desk.say("m2", "2")
        desk.say("/stop", "2")
        assert await desk.has_posted(1) == ["Stopped.\n\nI left 1 message unanswered."]
        desk.say("m3")
        desk.say("/stop")
        stopped = (await desk.has_posted(2))[1]
        assert (stopped[:7], stopped.endswith("I left 1 message unanswered.")) == ("Stopped", True)
        desk.model.may_end.set()
        desk.say("m4")
        assert (await desk.has_posted(3))[2] == "Heard m1 m4"
    assert await desk.once() == []


async def test_stop_reaches_a_turn_that_still_fetches_its_files(desk):
    async def stop_meanwhile():
        desk.say("/stop")
        await desk.has_stored(2)

    desk.service.faults["download"], desk.service.files["a"] = [stop_meanwhile], b"text"
    async with desk.serving():
        desk.say("m1", attachments=(Attachment("a.txt", "a"),))
        assert (await desk.has_posted(1), desk.model.prompts) == (["Stopped."], [])


async def test_a_stop_that_was_stored_before_a_crash_ends_the_run_for_good(desk, monkeypatch):
    desk.can(Ability.STREAMING)
    async with desk.serving():
        await desk.hold("m1")
        await desk.time.wake(1)
        await desk.has_posted(1)
        with monkeypatch.context() as patch:
            patch.setattr(Lanes, "add", lambda *_: None)
            desk.say("/stop")
            await desk.has_stored(2)
    await desk.once()
    assert (desk.texts(), len(desk.model.prompts)) == (
        ["Stopped.\n\nI left 1 message unanswered."],
        1,
    )


async def test_a_chat_that_is_too_far_behind_is_told_once_and_can_still_stop(desk, monkeypatch):
    monkeypatch.setattr(intake, "WAITING_MAX", 4)
    async with desk.serving(busy=Busy.COLLECT):
        await desk.hold("m1")
        for number in range(2, 9):
            desk.say(f"m{number}")
        (full,) = await desk.has_posted(1)
        assert "send them again" in full
        desk.say("/stop")
        assert (await desk.has_posted(2))[1].endswith("I left 3 messages unanswered.")
        desk.model.may_end.set()
        desk.say("m9")
        assert (await desk.has_posted(3))[2] == "Heard m1 m9"
