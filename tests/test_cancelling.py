import asyncio

import pytest

from sion.cancelling import first_of


async def lingering(ended, error=None):
    try:
        await asyncio.Event().wait()
    finally:
        await asyncio.sleep(0)
        ended.append(True)
        if error:
            raise error


async def test_the_others_have_ended_when_the_first_has():
    ended = []
    await first_of(lingering(ended), asyncio.sleep(0), lingering(ended))
    assert ended == [True, True]


async def test_an_error_while_ending_is_not_lost():
    with pytest.raises(KeyError):
        await first_of(asyncio.sleep(0), lingering([], KeyError()))


async def test_a_cancellation_waits_for_them_and_is_not_replaced():
    ended = []
    task = asyncio.create_task(first_of(lingering(ended, KeyError())))
    await asyncio.sleep(0.01)
    task.cancel()
    await asyncio.wait([task])
    assert (task.cancelled(), ended) == (True, [True])
