"""What serving snapshots may cost a node."""

import asyncio
from contextlib import closing

import aiohttp
import pytest

from sion.ledger.operations import Transfer
from sion.ledger.snapshots import Manifest, StatePart
from sion.node import snapshot_exports as exports
from sion.node import snapshots
from sion.node.cluster.sources import Source, SourceError
from tests.ledger.harness import Ledger, account
from tests.node.snapshot_rig import serving


class Asker:
    def __init__(self, node, source):
        self.node, self.source = node, source

    def grow(self):
        self.node.runner.must("alice", Transfer(account("bob"), 1))
        self.node.certify()

    async def height(self, above=0):
        """Of the snapshot that is offered, or the status that refuses one."""
        try:
            return (await self.source.get("/v1/snapshot", Manifest, {"above": above})).header.height
        except SourceError as error:
            return error.status

    async def status(self, path):
        async with self.source.session.get(self.source.url + path) as response:
            return response.status


@pytest.fixture
async def asker(tmp_path, monkeypatch):
    monkeypatch.setattr(exports, "REST_SECONDS", 0)
    monkeypatch.setattr(exports, "REST_FACTOR", 0)
    with closing(Ledger(tmp_path / "source")) as ledger:
        async with serving(ledger) as node, aiohttp.ClientSession() as session:
            asker = Asker(node, Source(session, node.url))
            asker.grow()
            yield asker


async def test_many_callers_share_one_export_which_has_no_name(asker, monkeypatch):
    export_state, made = exports.export_state, []
    monkeypatch.setattr(exports, "export_state", lambda x: made.append(x) or export_state(x))
    before = set(asker.node.runner.folder.iterdir())
    assert await asyncio.gather(*(asker.height() for _ in range(10))) == [1] * 10
    asker.grow()
    assert (await asker.height(), len(made)) == (1, 1)
    assert set(asker.node.runner.folder.iterdir()) == before
    monkeypatch.setattr(exports, "FRESH_SECONDS", 0)
    assert (await asker.height(), await asker.height(), len(made)) == (2, 2, 2)


async def test_exports_in_use_are_kept_and_there_are_at_most_two(asker, monkeypatch):
    for expected in (1, 2, 429):
        assert await asker.height(asker.node.chain.head.height - 1) == expected
        asker.grow()
    assert (await asker.source.get("/v1/snapshot/1/state", StatePart)).pages
    monkeypatch.setattr(exports, "IN_USE_SECONDS", 0)
    assert await asker.height(2) == 4
    assert await asker.status("/v1/snapshot/1/state") == 404


async def test_the_node_rests_between_exports(asker, monkeypatch):
    monkeypatch.setattr(exports, "REST_SECONDS", 3600)
    assert await asker.height() == 1
    asker.grow()
    assert await asker.height(1) == 429


async def test_an_idle_export_is_deleted(tmp_path, monkeypatch):
    monkeypatch.setattr(exports, "IDLE_SECONDS", 0.05)
    close, closed, loop = exports.Export.close, asyncio.Event(), asyncio.get_running_loop()
    monkeypatch.setattr(
        exports.Export, "close", lambda x: (close(x), loop.call_soon_threadsafe(closed.set))
    )
    with closing(Ledger(tmp_path / "source")) as ledger:
        ledger.must("alice", Transfer(account("bob"), 1))
        async with serving(ledger) as node, aiohttp.ClientSession() as session:
            asker = Asker(node, Source(session, node.url))
            await asker.height()
            async with asyncio.timeout(60):
                await closed.wait()
            assert await asker.status("/v1/snapshot/1/state") == 404


async def test_a_nearly_full_disk_is_left_to_the_blocks(asker, monkeypatch):
    monkeypatch.setattr(exports, "SPARE_DISK_BYTES", 1 << 62)
    with pytest.raises(SourceError, match="its disk is too full") as raised:
        await asker.source.get("/v1/snapshot", Manifest)
    assert raised.value.status == 503


async def test_what_is_not_there_or_too_much_is_refused(asker, monkeypatch):
    await asker.height()
    for path, status in (
        ("?above=1", 404),
        ("?above=-1", 400),
        ("/1/state?part=1", 404),
        ("/2/state", 404),
        ("/2/headers", 404),
        ("/2/blocks", 404),
        ("/x/blocks", 400),
    ):
        assert await asker.status(f"/v1/snapshot{path}") == status, path
    monkeypatch.setattr(snapshots, "REQUESTS_MAX", 0)
    assert await asker.status("/v1/snapshot/1/blocks") == 429
