"""Limits of a snapshot's pages, for the node that gives them and the one that joins."""

from contextlib import closing
from types import SimpleNamespace

import aiohttp
import msgspec
import pytest

from sion.errors import SionError
from sion.ledger import snapshots as stored
from sion.ledger.headers import HEADER_BYTES
from sion.ledger.operations import Transfer
from sion.node import snapshots
from sion.node.cluster import joining
from sion.node.cluster.sources import Source
from tests.ledger.harness import Ledger, account
from tests.limits.edges import check_edge
from tests.node.snapshot_rig import join_from, serving


@pytest.fixture
def ledger(tmp_path):
    with closing(Ledger(tmp_path / "source")) as opened:
        for _ in range(3):
            opened.must("alice", Transfer(account("bob"), 1))
        yield opened


@pytest.fixture
async def source(ledger):
    async with serving(ledger) as node, aiohttp.ClientSession() as session:
        yield Source(session, node.url)


async def test_headers_and_blocks_come_in_pages(source, monkeypatch):
    async def blocks():
        return (await source.get("/v1/snapshot/3/blocks", stored.Blocks, {"from": 1})).bodies

    two_bytes = sum(map(len, (await blocks())[:2]))
    for most in (3, 2):
        monkeypatch.setattr(snapshots, "HEADERS_MAX", most)
        monkeypatch.setattr(snapshots, "BLOCKS_MAX", most)
        assert len(await source.get("/v1/snapshot/3/headers", bytes)) == most * HEADER_BYTES
        assert len(await blocks()) == most
    monkeypatch.setattr(snapshots, "BLOCKS_MAX", 3)
    for most, count in ((two_bytes, 3), (two_bytes - 1, 2)):
        monkeypatch.setattr(snapshots, "PAGE_BYTES", most)
        assert len(await blocks()) == count


def test_a_part_of_the_state_ends_with_the_page_that_passes_its_size(monkeypatch):
    checkpoint = SimpleNamespace(header=None, state_size=3 << stored.PAGE_BITS)
    monkeypatch.setattr(stored, "read_checkpoint", lambda _: checkpoint)
    monkeypatch.setattr(stored, "read_page", lambda *_: bytes(10))
    for most, counts in ((20, [3]), (19, [2, 1])):
        monkeypatch.setattr(stored, "PART_BYTES", most)
        parts = (msgspec.msgpack.decode(part) for _, part in stored._parts(None))
        assert [len(part["pages"]) for part in parts] == counts


def test_an_answer_holds_only_so_many_blocks_or_pages():
    for kind, name in ((stored.Blocks, "bodies"), (stored.StatePart, "pages")):
        check_edge(
            lambda n, kind=kind, name=name: msgspec.convert({"uppers": [], name: [b""] * n}, kind),
            stored.BLOCKS_MAX,
            msgspec.ValidationError,
        )


async def test_a_joining_node_reads_each_answer_only_so_far(ledger, tmp_path, monkeypatch):
    get, sizes = Source.get, {}

    async def measured(source, path, kind, query, **options):
        async with source.session.get(source.url + path, params=query) as response:
            sizes[kind] = max(sizes.get(kind, 0), len(await response.read()))
        return await get(source, path, kind, query, **options)

    async def join(name):
        (tmp_path / name).mkdir()
        await join_from(node.url, ledger.chain, tmp_path / name)

    async with serving(ledger) as node:
        node.end_epoch()
        ledger.must("alice", Transfer(account("bob"), 1))
        node.certify()
        monkeypatch.setattr(Source, "get", measured)
        await join("measured")
        exact = {kind: sizes[kind] for kind in joining._BYTES_MAX}
        monkeypatch.setattr(joining, "_BYTES_MAX", exact)
        await join("exact")
        for kind, size in exact.items():
            monkeypatch.setattr(joining, "_BYTES_MAX", exact | {kind: size - 1})
            with pytest.raises(SionError, match=f"more than {size - 1} bytes"):
                await join(kind.__name__)
