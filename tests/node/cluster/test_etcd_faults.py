import asyncio
import itertools
import os

import pytest

from sion.node.cluster.etcd_values import PIECE_BYTES
from sion.ops.local_etcd import LocalEtcd
from tests.node.cluster.etcd_rig import (
    QUICK_START,
    distinct,
    etcdctl,
    needs_etcd,
    read_until,
    refusal,
    until,
)

pytestmark = needs_etcd


async def test_no_entry_is_lost_or_read_twice_when_leaders_fail(etcd_trio, connect):
    etcd = etcd_trio
    logs = [connect(etcd.urls, first=index) for index in range(3)]
    readers = [asyncio.create_task(read_until(log, "log", b"end")) for log in logs]
    acknowledged = [[] for _ in logs]
    stop = asyncio.Event()

    async def write(index):
        for number in itertools.count():
            entry = f"{index} {number}".encode() + bytes(PIECE_BYTES * (number % 8 == 4))
            await logs[index].append("log", str(index), entry)
            acknowledged[index].append(entry)
            if stop.is_set():
                return
            await asyncio.sleep(0.02)

    async def all_go_on():
        counts = list(map(len, acknowledged))
        await until(lambda: all(len(a) > n + 2 for a, n in zip(acknowledged, counts, strict=True)))

    writers = asyncio.gather(*map(write, range(3)))
    await all_go_on()
    for fail, mend in [(etcd.kill, etcd.start), (etcd.pause, None)]:
        fail(leader := await asyncio.to_thread(etcd.leader))
        await all_go_on()
        if mend:
            await asyncio.to_thread(mend, leader)
    stop.set()
    await writers
    await logs[0].append("log", "0", b"end")

    found, *others = await asyncio.gather(*readers)
    assert all(other == found for other in others)
    assert [position for position, _ in found] == sorted(dict(found))
    assert set(distinct(found)) == {b"end", *itertools.chain(*acknowledged)}
    await until(lambda: not any(log.trouble for log in logs))

    # The member that is left still answers, but can order nothing.
    survivor = await asyncio.to_thread(etcd.leader)
    log = connect([etcd.urls[survivor]])
    reader = asyncio.create_task(read_until(log, "second", b"back"))
    await log.append("second", "w", b"before")
    etcd.kill(3 - leader - survivor)
    await until(lambda: "leader" in (log.trouble or ""))
    etcd.resume(leader)
    await log.append("second", "w", b"back")
    assert distinct(await reader) == [b"before", b"back"]


async def test_a_dead_url_is_passed_over_or_named(etcd, connect, dead_url):
    log = connect([dead_url, *etcd.urls])
    await log.append("passed", "w", b"entry")
    assert log.trouble is None
    assert dead_url in await refusal(connect([dead_url], 0.1), "unreachable")


async def test_a_wiped_etcd_is_trouble_and_not_an_empty_log(etcd, connect):
    log = connect(etcd.urls)
    reader = asyncio.create_task(read_until(log, "wiped", b"never", after=1 << 40))
    await until(lambda: "wiped or restored" in (log.trouble or ""))
    await log.append("wiped", "w", b"never")
    assert log.trouble
    assert reader.cancel()
    with pytest.raises(asyncio.CancelledError):
        await reader
    assert log.trouble is None


async def test_a_full_etcd_says_so_and_can_still_be_read_and_compacted(tmp_path, connect):
    with LocalEtcd(tmp_path, 1, ["--quota-backend-bytes=500000", *QUICK_START]) as etcd:
        log = connect(etcd.urls)
        await log.append("full", "w", b"entry")
        await refusal(connect(etcd.urls, 0.1), "NOSPACE", os.urandom(PIECE_BYTES))
        assert b"NOSPACE" in etcdctl(etcd, "alarm", "list")
        etcd.kill(0)
        etcd.start(0)
        [(position, _)] = await read_until(log, "full", b"entry")
        await log.compact(position)


async def test_a_reader_that_comes_during_anothers_search_reports_the_trouble(etcd, connect):
    log = connect(etcd.urls)
    await log.append("searching", "w", b"first")
    etcd.pause(0)
    try:
        writer = asyncio.create_task(log.append("searching", "w", b"second"))
        await until(lambda: log.trouble)
        reader = asyncio.create_task(read_until(log, "searching", b"first"))
        await asyncio.sleep(0.01)
        writer.cancel()
        await asyncio.wait([writer])
        await until(lambda: log.trouble)
    finally:
        etcd.resume(0)
    await reader
    assert log.trouble is None
