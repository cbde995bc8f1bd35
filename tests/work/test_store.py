import asyncio
import threading

import pytest

from sion.store.files import StoreError
from sion.store.records import Records
from sion.work.store import META, SEEN, WorkStore


@pytest.fixture
def store():
    with WorkStore("helper") as opened:
        yield opened


class Disk:
    """Each write waits for its turn, and fails if that says so."""

    def __init__(self):
        self.turns, self.faults = threading.Semaphore(0), []

    async def start(self, store):
        committing = asyncio.create_task(store.commit())
        await asyncio.sleep(0.01)
        return committing


@pytest.fixture
def disk(store, monkeypatch):
    slow, write = Disk(), Records.write

    def held(records, writer):
        assert slow.turns.acquire(timeout=10)
        if slow.faults:
            raise slow.faults.pop()
        return write(records, writer)

    monkeypatch.setattr(Records, "write", held)
    return slow


async def test_reads_see_the_latest_of_stored_committing_and_staged(store, disk):
    for key in "abcd":
        store.put(META, key, 0)
    disk.turns.release()
    await store.commit()
    store.put(META, "b", 1)
    store.put(META, "c", 1)
    committing = await disk.start(store)
    store.put(META, "c", 2)
    store.delete(META, "d")
    store.put(SEEN, "e", True)
    latest = {"a": 0, "b": 1, "c": 2}
    assert store.get_many(META, "abcde", int) == latest
    assert [store.get(META, key, int) for key in "abcde"] == [0, 1, 2, None, None]
    disk.turns.release(2)
    await asyncio.gather(committing, store.commit())
    assert store.scan(META, int) == latest


async def test_a_commit_waits_for_its_own_changes_and_no_later_ones(store, disk):
    store.put(META, "a", 1)
    first, sharing = await disk.start(store), await disk.start(store)
    store.put(META, "b", 2)
    later = await disk.start(store)
    disk.turns.release()
    await asyncio.gather(first, sharing)
    assert (store.scan(META, int), later.done()) == ({"a": 1}, False)
    disk.turns.release()
    await later
    assert store.scan(META, int) == {"a": 1, "b": 2}


async def test_one_who_shared_a_failed_write_makes_it_again(store, disk):
    store.put(META, "a", 1)
    store.put(META, "b", 1)
    first, sharing = await disk.start(store), await disk.start(store)
    store.put(META, "b", 2)
    disk.faults.append(StoreError("the disk is full"))
    disk.turns.release(2)
    with pytest.raises(StoreError, match="full"):
        await first
    await sharing
    assert store.scan(META, int) == {"a": 1, "b": 2}
