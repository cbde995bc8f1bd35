import asyncio
import threading

import pytest

from sion.node.sequencer import Busy
from sion.node.turns import RUNNING_MAX, WAITING_MAX, Turns


async def test_long_reads_leave_threads_free_and_only_so_many_wait():
    turns, release, count = Turns(), threading.Event(), RUNNING_MAX + WAITING_MAX
    reads = [asyncio.create_task(turns.take(release.wait)) for _ in range(count)]
    try:
        async with asyncio.timeout(60):
            await asyncio.sleep(0)
            assert await asyncio.to_thread(str, "short") == "short"
        with pytest.raises(Busy, match="64 long reads are waiting"):
            await turns.take(int)
    finally:
        release.set()
    assert await asyncio.gather(*reads) == [True] * count
    assert await turns.take(int) == 0
