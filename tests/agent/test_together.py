import asyncio
import itertools
import threading

from sion.agent.together import read_together, together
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


async def test_all_who_share_a_step_go_on_in_the_same_pass_of_the_loop():
    """Else the last of a crowd waits for as many passes as there are callers."""
    passes = 0

    async def count():
        nonlocal passes
        while True:
            await asyncio.sleep(0)
            passes += 1

    async def ask():
        await together("key", lambda: asyncio.sleep(0))
        return passes

    counting = asyncio.create_task(count())
    _, *others = await asyncio.gather(*(ask() for _ in range(100)))
    counting.cancel()
    assert max(others) - min(others) <= 1


async def test_a_shared_read_sees_what_was_written_before_it_was_asked_for(tmp_path):
    (path := tmp_path / "file").write_text("old")
    has_read, may_end = threading.Event(), threading.Event()

    def read(file):
        text = file.read_text()
        has_read.set()
        may_end.wait(60)
        return text

    early = asyncio.create_task(read_together(read, path))
    await asyncio.to_thread(has_read.wait, 60)
    path.write_text("new")
    late = asyncio.create_task(read_together(read, path))
    await asyncio.sleep(0)
    may_end.set()
    assert (await early, await late) == ("old", "new")
