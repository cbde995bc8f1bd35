import asyncio
import os
from contextlib import aclosing

import pytest

from sion.errors import SionError
from sion.node.cluster.etcd_member import Member
from sion.node.cluster.etcd_values import PIECE_BYTES, Manifest, decode, whole_value
from sion.node.cluster.log import ENTRY_BYTES_MAX, Compacted, LogUnavailable
from tests.node.cluster.etcd_rig import distinct, etcdctl, needs_etcd, read_until, take, until

pytestmark = needs_etcd


@pytest.fixture
async def log(etcd, connect, monkeypatch):
    """Never retries, or on a busy machine copies would shift the positions."""
    monkeypatch.setattr("sion.node.cluster.etcd._ATTEMPT_SECONDS", 60)
    return connect(etcd.urls)


async def appended(log, name, *entries):
    """The position of each entry."""
    for entry in entries:
        await log.append(name, "w", entry)
    positions = {entry: position for position, entry in await read_until(log, name, entries[-1])}
    return [positions[entry] for entry in entries]


async def test_readers_agree_on_the_order_across_writers(etcd, connect, monkeypatch, dead_url):
    for variable in ("http_proxy", "https_proxy", "grpc_proxy"):
        monkeypatch.setenv(variable, dead_url)
    for variable in ("no_proxy", "no_grpc_proxy"):
        monkeypatch.delenv(variable, raising=False)
    logs = {writer: connect(etcd.urls) for writer in "abc"}
    sent = {writer: [f"{writer}{n}".encode() for n in range(15)] for writer in logs}

    async def write(writer):
        for entry in sent[writer]:
            await logs[writer].append("order", writer, entry)
            await logs[writer].append("order/other", writer, b"of another log")

    live = asyncio.create_task(read_until(logs["a"], "order", b"end"))
    await asyncio.gather(*map(write, logs))
    await logs["b"].append("order", "b", b"end")
    found = await live

    assert found == await read_until(logs["c"], "order", b"end")
    assert found[20:] == await read_until(logs["c"], "order", b"end", after=found[19][0])
    assert [position for position, _ in found] == sorted(dict(found))
    assert len(distinct(found)) == 46
    for entries in sent.values():
        assert [entry for entry in distinct(found) if entry in entries] == entries


async def test_large_entries_arrive_whole_and_hold_up_no_small_one(log):
    sizes = ENTRY_BYTES_MAX, PIECE_BYTES + 1, 2 * PIECE_BYTES
    large = [os.urandom(size) for size in sizes]
    await asyncio.gather(*(log.append("large", "w", entry) for entry in [*large, b"small"]))
    # More than one reply of gRPC's usual size, to catch up on.
    whole = [os.urandom(PIECE_BYTES) for _ in range(5)]
    for entry in whole:
        await log.append("large", "w", entry)
    found = distinct(await read_until(log, "large", whole[-1]))
    assert list(map(hash, found)) == list(map(hash, [b"small", *large, *whole]))


async def test_limits_are_refused(log):
    with pytest.raises(SionError, match="20,971,520 bytes at most"):
        await log.append("limits", "w", bytes(ENTRY_BYTES_MAX + 1))
    with pytest.raises(SionError, match="255 bytes at most"):
        await log.append("limits", "w" * 256, b"entry")


async def test_late_retries_of_an_old_entry_spoil_no_later_one(log, monkeypatch):
    put, sent, late = Member.put, [], []

    async def put_after_late_ones(member, key, *rest):
        if key.endswith(b"/log"):
            while late:
                await put(member, *late.pop(0))
        sent.append((key, *rest))
        return await put(member, key, *rest)

    monkeypatch.setattr(Member, "put", put_after_late_ones)
    entries = [os.urandom(PIECE_BYTES + 1) for _ in range(3)]
    await log.append("late", "w", entries[0])
    old = list(sent)
    late += [call for call in old if not call[0].endswith(b"/turn")]
    await log.append("late", "w", entries[1])
    late += old
    await log.append("late", "w", entries[2])
    found = distinct(await read_until(log, "late", entries[2]))
    assert list(map(hash, found)) == list(map(hash, entries))


async def test_what_cannot_be_read_is_an_empty_entry(etcd, log):
    etcdctl(etcd, "put", "sion/junk/piece/x/0", value=b"piece")
    honest = Manifest.of("x", b"piece")
    values = [
        b"?",
        b"\x02\x00of a newer version",
        honest.value()[:20],
        Manifest.of("x", b"other").value(),
        Manifest.of("x", b"piece and more").value(),
        Manifest.of("absent", b"piece").value(),
    ]
    for value in [*values, honest.value()]:
        etcdctl(etcd, "put", "sion/junk/log", value=value)
    # Neither changes what came before.
    etcdctl(etcd, "del", "--prefix", "sion/junk/")
    await log.append("junk", "w", b"end")
    found = await read_until(log, "junk", b"end")
    assert [entry for _, entry in found] == [b""] * len(values) + [b"piece", b"end"]


def test_nothing_over_the_limit_is_read():
    assert decode(whole_value(bytes(ENTRY_BYTES_MAX + 1))) == b""
    assert decode(Manifest(b"w", ENTRY_BYTES_MAX + 1, bytes(32)).value()) == b""


async def test_compaction_keeps_what_follows_its_position(log):
    large = os.urandom(PIECE_BYTES + 1)
    first, second, third, _, _ = await appended(log, "cut", b"1", b"2", b"3", large, b"5")
    for position in (0, third, third, second):
        await log.compact(position)
    found = await read_until(log, "cut", b"5", after=third)
    assert distinct(found) == [large, b"5"]
    for after in (0, first):
        with pytest.raises(Compacted):
            await read_until(log, "cut", b"5", after)


async def test_a_compaction_that_took_nothing_of_a_log_does_not_stop_it(etcd, log):
    (idle,) = await appended(log, "idle", b"read")
    (deleted,) = await appended(log, "deleted", b"read")
    await log.append("deleted", "w", b"unread")
    etcdctl(etcd, "del", "sion/deleted/log")
    await log.compact((await appended(log, "busy", b"1", b"2"))[-1])
    for name, after in [("idle", idle), ("new", 0)]:
        await log.append(name, "w", b"next")
        assert distinct(await read_until(log, name, b"next", after)) == [b"next"]
    with pytest.raises(Compacted):
        await read_until(log, "deleted", b"unread", deleted)


async def test_pieces_compacted_under_a_slow_reader_are_not_taken_for_garbage(log):
    *_, last = await appended(log, "slow", b"first", os.urandom(PIECE_BYTES + 1), b"last")
    async with aclosing(log.read("slow", 0)) as entries:
        await take(entries, 1)
        await log.compact(last)
        with pytest.raises(Compacted):
            await take(entries, 2)


async def test_compacting_the_future_fails(etcd, connect):
    with pytest.raises(LogUnavailable):
        await connect(etcd.urls, 0.1).compact(1 << 40)


async def test_closing_ends_readers_and_leaves_no_task(log):
    before = asyncio.all_tasks()
    await log.append("closed", "w", b"entry")
    entries = log.read("closed", 0)
    await take(entries, 1)
    waiting = asyncio.create_task(take(entries, 100))
    await asyncio.sleep(0)
    await log.close()
    with pytest.raises(LogUnavailable, match="closed"):
        await waiting
    with pytest.raises(LogUnavailable, match="closed"):
        await log.append("closed", "w", b"entry")
    await until(lambda: asyncio.all_tasks() <= before)
