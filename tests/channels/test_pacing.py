import asyncio

import pytest

from sion.channels import Setting, Throttled
from sion.channels.adapters import Rate
from sion.channels.pacing import CHATS_KEPT_MIN, Pacer


@pytest.fixture
def pacer(service):
    return Pacer(
        [], lambda chat: [Rate(1, 1), Rate(4, 60)], Setting({}, service.clock, service.sleep)
    )


async def done():
    return "done"


async def test_a_wait_past_the_patience_is_the_callers_and_holds_up_one_chat(pacer, service):
    async def refused():
        raise Throttled("slow down", 19)

    for act in (refused, done):
        with pytest.raises(Throttled) as throttled:
            await pacer.send("a", act, 3)
        assert throttled.value.wait_seconds == 19
    assert (await pacer.send("b", done, 0), service.now) == ("done", 0)
    assert (await pacer.send("a", done, 19), service.now) == ("done", 19)


async def test_what_may_be_left_out_leaves_half_of_a_window(pacer, service):
    free = []
    for _ in range(2):
        await pacer.send("a", done, 0)
        free.append(pacer.is_free("a"))
        service.now += 1
        free.append(pacer.is_free("a"))
    assert free == [False, True, False, False]


async def test_a_clock_that_is_set_back_makes_no_long_wait(pacer, service):
    await pacer.send("a", done, 0)
    service.now -= 3600
    await pacer.send("a", done, 3)
    assert service.slept == [1]


async def test_a_cancelled_send_gives_up_its_turn(pacer):
    stuck = asyncio.create_task(pacer.send("a", asyncio.Future, 0))
    behind = asyncio.create_task(pacer.send("a", done, 3))
    await asyncio.sleep(0)
    stuck.cancel()
    assert await behind == "done"


async def test_only_idle_chats_are_forgotten(pacer, service):
    for number in range(3 * CHATS_KEPT_MIN):
        service.now += 0.5
        await pacer.send(str(number), done, 0)
        assert not number or not pacer.is_free(str(number - 1))
    assert len(pacer._chats) <= CHATS_KEPT_MIN
