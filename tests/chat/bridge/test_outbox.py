import asyncio
import itertools
import time

import pytest

from sion.channels import SendFailed, Throttled
from sion.channels.adapters import Ability, Fatal, Mark
from sion.chat.bridge.breaker import Breaker
from sion.chat.bridge.waiting import needs_person
from tests.chat.bridge.rigs import Time, until

CHUNKS = [letter * 900 for letter in "abc"]
DOWN = SendFailed("Telegram answered 502")


def gaps(tries):
    return [round(later[0] - earlier[0], 2) for earlier, later in itertools.pairwise(tries)]


async def test_a_failed_post_is_tried_again_with_its_key_and_nothing_overtakes_it(desk):
    desk.time.jumps, desk.service.faults["1"] = True, [None, *[DOWN] * 4]
    desk.model.steps = ["\n\n".join(CHUNKS)]
    async with desk.serving() as bridge:
        desk.say("m1")
        assert await desk.has_posted(3) == CHUNKS
        assert bridge.troubles == {}
    assert gaps(desk.service.tries) == [0, 0.5, 1, 5, 0.5, 0]
    assert len({(text, key) for _, text, key in desk.service.tries}) == 3
    assert len({key for _, _, key in desk.service.tries}) == 3
    assert desk.lines[-2:] == [
        "telegram: replies are kept, and tried again: Telegram answered 502",
        "telegram: sending works again",
    ]


async def test_five_failures_in_a_row_open_the_breaker(desk):
    desk.time.jumps, desk.service.faults["1"] = True, [DOWN] * 18
    async with desk.serving():
        desk.say("m1")
        assert await desk.has_posted(1) == ["Heard m1"]
    assert gaps(desk.service.tries)[2::3] == [5, 5, 5, 5, 60, 120]


def test_the_breaker_opens_for_longer_each_time_until_a_success():
    breaker, waits = Breaker((now := Time()).clock), []
    for _ in range(10):
        breaker.note_failure()
        waits.append(breaker.wait_seconds / 60)
        if breaker.wait_seconds:
            breaker.note_failure()
        now.advance(breaker.wait_seconds)
    assert waits == [0, 0, 0, 0, 1, 2, 4, 8, 10, 10]
    breaker.close()
    breaker.note_failure()
    assert breaker.wait_seconds == 0


async def test_a_throttled_chat_holds_up_no_other(desk):
    desk.service.faults["1"] = [None, Throttled("slow down", 19)]
    desk.model.steps = ["\n\n".join(CHUNKS)]
    async with desk.serving():
        desk.say("m1")
        await until(lambda: 19 in desk.time.slept)
        desk.say("m2", "2")
        assert await desk.has_posted(2) == [CHUNKS[0], "Heard m2"]
        await desk.time.wake(19)
        await desk.has_posted(4)
    assert (desk.texts("1"), len(desk.service.tries)) == (CHUNKS, 5)


async def test_what_was_not_sent_is_shown_and_goes_on_after_a_restart_with_its_key(desk):
    desk.time.jumps, desk.service.faults["1"] = True, [None, *[DOWN] * 3]
    desk.model.steps = ["\n\n".join(CHUNKS)]
    desk.say("m1")
    assert await desk.once() == CHUNKS[:1]
    (subject, trouble), (_, unsent) = needs_person()
    assert (subject, trouble.endswith("502")) == ("bridge helper/telegram", True)
    assert unsent.startswith("it has yet to send 1 message to 1 chat")
    assert await desk.once() == CHUNKS[1:]
    assert len({key for _, text, key in desk.service.tries if text == CHUNKS[1]}) == 1
    assert (needs_person(), len(desk.model.prompts)) == ([], 1)


async def test_a_final_refusal_is_not_tried_again_and_everyone_hears_of_it(desk):
    desk.can(Ability.REACTIONS)
    desk.time.now, desk.service.faults["1"] = time.time(), [None, SendFailed("400", final=True)]
    desk.model.steps = ["\n\n".join(CHUNKS)]
    message = desk.say("m1")
    assert await desk.once() == [CHUNKS[0], CHUNKS[2], "I could not send a reply: 400."]
    assert desk.service.marks[message.id] == [Mark.SEEN, Mark.FAILED]
    assert "telegram:1: a reply was refused, and is dropped: 400" in desk.lines
    ((_, told),) = needs_person()
    assert told.endswith("in telegram:1, a reply was refused, and is dropped: 400")


async def test_a_chat_that_refuses_everything_is_given_up_on(desk):
    desk.service.faults["1"] = [SendFailed("403", final=True)] * 9
    desk.say("m1")
    assert (await desk.once(), len(desk.service.tries)) == ([], 2)


async def test_a_fatal_error_stops_the_bridge_and_loses_nothing(desk):
    desk.service.faults["1"] = [Fatal("the token is refused")]
    desk.say("m1")
    with pytest.raises(Fatal, match="the token is refused"):
        await desk.once()
    assert needs_person()[0] == ("bridge helper/telegram", "it stopped: the token is refused")
    assert (await desk.once(), len(desk.model.prompts)) == (["Heard m1"], 1)


async def test_a_clean_stop_lets_a_post_end_so_that_it_is_not_made_twice(desk):
    async def stop_meanwhile():
        desk.task.cancel()
        await until(desk.task.cancelling)
        await asyncio.sleep(0.02)

    desk.service.faults["after a post"] = [stop_meanwhile]
    async with desk.serving():
        desk.say("m1")
        await until(desk.task.done)
    assert (await desk.once(), desk.texts()) == ([], ["Heard m1"])
