import asyncio
import threading

import pytest

from sion.node.queries import Queries
from sion.node.sequencer import Busy
from sion.node.turns import RUNNING_MAX, WAITING_MAX, Turns


async def test_long_reads_leave_threads_free_and_only_so_many_wait():
    turns, release, count = Turns(), threading.Event(), RUNNING_MAX + WAITING_MAX
    reads = [asyncio.create_task(turns.take(release.wait)) for _ in range(count)]
    try:
        async with asyncio.timeout(60):
            await asyncio.sleep(0)
            assert await asyncio.to_thread(str, "short") == "short"
        with pytest.raises(Busy, match=f"{WAITING_MAX} long reads are waiting"):
            await turns.take(int)
    finally:
        release.set()
    assert await asyncio.gather(*reads) == [True] * count
    assert await turns.take(int) == 0


async def test_all_of_one_clients_connections_can_wait_for_long_reads(client, monkeypatch):
    count, arrived, all_there = 100, [], threading.Event()  # aiohttp's pool has 100
    take, block = Turns.take, Queries.block

    def counted(self, read):
        arrived.append(read)
        if len(arrived) == count:
            all_there.set()
        return take(self, read)

    monkeypatch.setattr(Turns, "take", counted)
    monkeypatch.setattr(Queries, "block", lambda *given: all_there.wait(60) and block(*given))
    assert len(await asyncio.gather(*(client.block(0) for _ in range(count)))) == count
