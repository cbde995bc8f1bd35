import asyncio
import threading
from functools import partial

import pytest

from sion.store.files import StoreError
from sion.store.records import MAP_BYTES_INITIAL, Records
from sion.store.sharing import STEPS_MAX, shared


@pytest.fixture
def records(tmp_path):
    with Records(tmp_path, 1, ["log"]) as opened:
        yield opened


def append(value, tables):
    """Returns its place, so a step that is kept twice shows."""
    place = len(list(tables.scan("log")))
    tables.put("log", b"%04d" % place, value)
    if value == b"bad":
        raise ValueError("refused")
    return place


def appending(transact, *values):
    steps = [shared(transact, partial(append, value)) for value in values]
    return asyncio.gather(*steps, return_exceptions=True)


def stored(records):
    return records.read(lambda tables: [value for _, value in tables.scan("log")])


async def test_steps_that_wait_share_a_bounded_transaction_in_order(records):
    sizes = []

    def write(writer):
        records.write(writer)
        sizes.append(len(stored(records)))

    values = [b"%d" % number for number in range(STEPS_MAX + 3)]
    assert await appending(write, *values) == list(range(len(values)))
    assert (sizes, stored(records)) == ([STEPS_MAX, STEPS_MAX + 3], values)


async def test_a_step_that_fails_leaves_nothing_and_fails_no_other(records):
    first, failure, last = await appending(records.write, b"a", b"bad", b"c")
    assert (first, str(failure), last) == (0, "refused", 1)
    assert stored(records) == [b"a", b"c"]


async def test_a_failure_after_the_commit_repeats_no_step(records):
    def write(writer):
        records.write(writer)
        raise StoreError("afterwards")

    assert list(map(str, await appending(write, b"a", b"b"))) == ["afterwards"] * 2
    assert stored(records) == [b"a", b"b"]


async def test_a_map_that_grows_under_them_keeps_each_once(records):
    assert await appending(records.write, b"a", bytes(MAP_BYTES_INITIAL), b"c") == [0, 1, 2]
    assert list(map(len, stored(records))) == [1, MAP_BYTES_INITIAL, 1]


async def test_a_step_that_is_cancelled_runs_only_if_it_has_begun(records):
    has_begun, may_end = threading.Event(), threading.Event()

    def slow(tables):
        has_begun.set()
        may_end.wait(60)
        append(b"begun", tables)

    begun = shared(records.write, slow)
    await asyncio.to_thread(has_begun.wait, 60)
    waiting = shared(records.write, partial(append, b"waiting"))
    later = appending(records.write, b"later")
    begun.cancel()
    waiting.cancel()
    may_end.set()
    assert await later == [1]
    assert stored(records) == [b"begun", b"later"]


async def test_without_threads_a_step_fails_and_does_not_hang(records):
    await asyncio.to_thread(int)
    await asyncio.get_running_loop().shutdown_default_executor()
    with pytest.raises(RuntimeError, match="shutdown"):
        await shared(records.write, partial(append, b"a"))
