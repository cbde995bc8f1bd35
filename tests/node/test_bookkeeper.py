"""The derived store of records and offers, across restarts and faults."""

import asyncio
import shutil
import signal
import subprocess
import sys
from contextlib import asynccontextmanager

import aiohttp
import pytest

from sion.client import Client, NodeError, SionError, Transfer, Wallets
from sion.ledger.history import History
from sion.node import bookkeeper
from sion.node.devnet import Settings, serve_devnet
from sion.store.files import StoreError
from sion.store.records import Records
from tests.actors import ALICE, BOB
from tests.commands import devnet_process
from tests.trust.market import bonded, deliver, register


@asynccontextmanager
async def running(folder):
    async with (
        serve_devnet(folder, Settings(manual_clock=True)) as node,
        Client(node.url, remember=False) as client,
    ):
        yield client


async def work(client, card):
    await deliver(client, BOB)
    await register(client, card)


async def seen(client):
    matches = await client.find("first second third")
    return (await client.record(BOB.account)).delivered, sorted(m.offer.text for m in matches)


@pytest.fixture
async def folder(tmp_path):
    """A stopped node's, after one task and one card."""
    async with running(tmp_path / "chain") as client:
        await bonded(client, BOB)
        await work(client, "first")
        assert await seen(client) == (1, ["first"])
    return tmp_path / "chain"


async def test_a_restart_reads_no_event_again_and_payments_write_nothing(folder, monkeypatch):
    events, read = History.events, []

    def counted(*arguments):
        read.extend((page := events(*arguments)).events)
        return page

    monkeypatch.setattr(History, "events", counted)
    async with running(folder) as client:
        before = (folder / "trust" / "data.mdb").read_bytes()
        await client.send(ALICE, Transfer(BOB.account, 1))
        assert await seen(client) == (1, ["first"])
        assert (read, (folder / "trust" / "data.mdb").read_bytes()) == ([], before)


@pytest.mark.parametrize("lost", ["trust", "trust/offers"])
async def test_a_deleted_store_is_made_again(folder, lost, monkeypatch):
    monkeypatch.setattr(bookkeeper, "TRANSACTIONS_AT_ONCE", 1)
    shutil.rmtree(folder / lost)
    async with running(folder) as client:
        assert await seen(client) == (1, ["first"])


@pytest.mark.parametrize("grown", [False, True], ids=["shorter", "grown past the cursor"])
async def test_a_chain_restored_from_a_backup_is_noticed(folder, tmp_path, grown):
    backup = shutil.copytree(folder, tmp_path / "backup")
    async with running(folder) as client:
        await work(client, "second")
        assert await seen(client) == (2, ["first", "second"])
    if grown:
        async with running(backup) as client:
            for _ in range(4):
                await register(client)
            await register(client, "third")
    shutil.rmtree(backup / "trust")
    shutil.copytree(folder / "trust", backup / "trust")
    async with running(backup) as client:
        assert await seen(client) == (1, ["first", "third"] if grown else ["first"])


async def test_a_killed_node_counts_each_task_once(folder):
    for count in (2, 3, 4):
        with devnet_process(folder) as node:
            async with Client(node.url) as client:
                await deliver(client, BOB)
                if count != 3:  # that time it dies before the store has heard of the task
                    assert (await client.record(BOB.account)).delivered == count
            node.stop(signal.SIGKILL)


async def test_a_failed_write_is_reported_and_tried_again(folder, monkeypatch):
    def full(*_):
        raise StoreError("no space left on device")

    async with running(folder) as client:
        with monkeypatch.context() as patch:
            patch.setattr(Records, "write", full)
            await work(client, "second")
            with pytest.raises(NodeError, match="records: no space left"):
                await client.record(BOB.account)
        assert await seen(client) == (2, ["first", "second"])


async def test_a_damaged_store_says_to_delete_it(folder):
    (folder / "trust" / "data.mdb").write_bytes(b"junk" * 4096)
    with pytest.raises(SionError, match="delete it, and it is made again"):
        async with running(folder):
            pass


async def test_a_long_rebuild_answers_503_meanwhile(client, monkeypatch):
    monkeypatch.setattr(bookkeeper, "WAIT_SECONDS", 0.01)
    with monkeypatch.context() as patch:
        patch.setattr(bookkeeper.Bookkeeper, "_step", lambda _: False)
        with pytest.raises(NodeError, match="still reading") as raised:
            await client.record(BOB.account)
    assert raised.value.status == 503


async def test_it_follows_unasked(client, tmp_path):
    await register(client, "first")
    async with asyncio.timeout(10):
        while not list((tmp_path / "chain" / "trust").glob("offers/*.segment")):  # noqa: ASYNC110
            await asyncio.sleep(0.05)


async def test_a_loopback_devnet_knows_this_machines_wallets(tmp_path):
    with devnet_process(tmp_path / "chain") as node:
        wallet = Wallets().create("contractor")
        async with aiohttp.ClientSession(node.url) as http:
            answer = await (await http.get("/v1/trust/agents/contractor")).json()
            assert answer["agent"] == wallet.account.hex()
            answer = await (await http.get("/v1/trust/agents/contracter")).json()
            assert "contractor" not in answer["error"]


def test_a_node_loads_neither_search_nor_the_simulated_platform():
    script = "import sys, sion.node.devnet; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "sion.node.bookkeeper" in loaded
    assert not {"sion.search", "sion.trust.simulated"} & set(loaded)
