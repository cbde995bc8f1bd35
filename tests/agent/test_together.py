import asyncio
import itertools

from sion.agent.together import together
from sion.errors import SionError


async def test_callers_share_only_a_step_that_began_after_they_asked():
    numbers = itertools.count(1)

    async def step():
        number = next(numbers)
        await asyncio.sleep(0)
        if number == 4:
            raise SionError("away")
        return number

    def five():
        return asyncio.gather(*(together("key", step) for _ in range(5)), return_exceptions=True)

    assert await five() == [1, 2, 2, 2, 2]
    assert list(map(str, await five())) == ["3", *["away"] * 4]


async def test_a_cancelled_caller_leaves_the_step_to_the_next():
    first = asyncio.create_task(together("key", asyncio.Event().wait))
    second = asyncio.create_task(together("key", lambda: asyncio.sleep(0, "its own")))
    await asyncio.sleep(0)
    first.cancel()
    assert await second == "its own"
