"""Limits of the node, a storage provider and their clients that other tests do not reach."""

import asyncio
from contextlib import closing
from unittest.mock import Mock

import aiohttp
import pytest
from aiohttp import web

from sion import addresses, api
from sion.client import USD, Transfer, endpoint
from sion.client.errors import Miss
from sion.ledger import history
from sion.ledger.transactions import frame
from sion.node import connections, feed, handlers, sequencer, signatures, trust_reader
from sion.node.bookkeeper import Bookkeeper
from sion.node.cluster.sources import Source, SourceError
from sion.ops import local_etcd, personal_node
from sion.storage import retrieval, server
from sion.store.files import write_file
from tests.actors import ALICE, BOB
from tests.ledger.harness import Ledger
from tests.limits.edges import check_edge
from tests.node.snapshot_rig import serving
from tests.node.test_rounds import accepted_deal
from tests.node.test_signatures import block, kept
from tests.storage.conftest import desk, said  # noqa: F401
from tests.storage.rigs import site, some_data, stored
from tests.storage.test_retrieval import ask, nonce_of


@pytest.fixture
async def source(node):
    async with aiohttp.ClientSession() as session:
        yield Source(session, node.url)


def test_the_queue_is_full_at_its_last_byte():
    limits = sequencer.Limits()
    for room, urgent in ((limits.queue_bytes, False), (limits.urgent_queue_bytes, True)):
        queue, sizes = sequencer.Sequencer(limits), (room - 1, 1, 1)
        submissions = [sequencer.Submission([b""]) for _ in sizes]
        for submission, size in zip(submissions, sizes, strict=True):
            submission.size, submission.urgent = size, urgent
        queue.offer(submissions[0])
        queue.offer(submissions[1])
        with pytest.raises(sequencer.Busy):
            queue.offer(submissions[2])


async def status_of_posting(node, envelopes, accept="application/json"):
    headers = {"Content-Type": api.FRAMES, "Accept": accept}
    url, body = f"{node.url}/v1/transactions", frame(envelopes)
    async with aiohttp.ClientSession() as http, http.post(url, data=body, headers=headers) as sent:
        return sent.status


async def test_a_crowded_node_takes_only_requests_of_few_envelopes(node, monkeypatch):
    few = [b""] * handlers.FEW_ENVELOPES
    assert await status_of_posting(node, [*few, b""]) == 200
    monkeypatch.setattr(sequencer.Sequencer, "is_crowded", True)
    assert [await status_of_posting(node, each) for each in (few, [*few, b""])] == [200, 429]


async def test_a_node_that_is_behind_with_json_takes_only_small_requests_for_more(
    node, monkeypatch
):
    small = bytes(sequencer.URGENT_BYTES_MAX - sequencer.queued_size([b""]))
    monkeypatch.setattr(handlers, "UNRENDERED_BYTES_MAX", 0)
    assert await status_of_posting(node, [b""] * 100) == 200
    assert await status_of_posting(node, [small + b"!"]) == 200
    monkeypatch.setattr(handlers, "UNRENDERED_BYTES_MAX", -1)
    assert await status_of_posting(node, [small]) == 200
    assert await status_of_posting(node, [small + b"!"]) == 429
    assert await status_of_posting(node, [small + b"!"], api.MSGPACK) == 200


def test_connections_hold_up_to_their_last_byte():
    room, held, half = (
        connections.Connections(),
        [Mock(), Mock(), Mock()],
        connections.HELD_BYTES_MAX // 2,
    )
    for connection, size in zip(held, (half - 1, half, 1), strict=True):
        room.add(connection)
        room.charge(connection, size)
    assert not any(each.refuse.called for each in held)
    room.charge(held[2], 2)
    assert [each.refuse.called for each in held] == [False, True, False]


async def test_a_page_ends_with_what_passes_its_size(client, source, monkeypatch):
    for _ in range(3):
        await client.send(ALICE, Transfer(BOB.account, USD))

    async def blocks():
        return (await source.get("/v1/feed", feed.Feed)).blocks

    record_bytes = len((await blocks())[0].record)
    for bound, most, count in (
        ("BLOCKS_MAX", 2, 2),
        ("PAGE_BYTES", record_bytes, 2),
        ("PAGE_BYTES", record_bytes - 1, 1),
    ):
        monkeypatch.setattr(feed, bound, most)
        assert len(await blocks()) == count
        monkeypatch.setattr(feed, "BLOCKS_MAX", 3)
    monkeypatch.setattr(history, "PAGE_BYTES_MAX", 0)
    page = await source.get("/v1/events", api.EventsPage, {"from": 1 << 24})
    assert (len(page.events), page.more) == (1, True)


async def test_epochs_come_in_pages(tmp_path, monkeypatch):
    monkeypatch.setattr(feed, "HANDOVERS_MAX", 2)
    with closing(Ledger(tmp_path)) as ledger:
        async with serving(ledger) as node, aiohttp.ClientSession() as session:
            for expected in ((1, False), (2, False), (2, True)):
                node.end_epoch()
                page = await Source(session, node.url).get("/v1/epochs", api.EpochsPage)
                assert (len(page.handovers), page.more) == expected


async def test_only_so_many_searches_run_at_once(source, monkeypatch):
    go = asyncio.Event()
    monkeypatch.setattr(Bookkeeper, "caught_up", lambda _: go.wait())

    async def search():
        async with source.session.get(f"{source.url}/v1/trust/offers?q=a") as response:
            go.set()
            return response.status

    most = trust_reader.SEARCHES_MAX
    statuses = await asyncio.gather(*(search() for _ in range(most + 1)))
    assert sorted(statuses) == [200] * most + [429]


async def test_a_clock_advances_only_so_far_at_once(source):
    for pulses, status in ((api.ADVANCE_PULSES_MAX + 1, 400), (api.ADVANCE_PULSES_MAX, 200)):
        async with source.session.post(f"{source.url}/v1/advance", json={"pulses": pulses}) as got:
            assert got.status == status


async def test_an_advance_stops_only_so_often(client, monkeypatch):
    monkeypatch.setattr(handlers, "ADVANCE_STOPS_MAX", 3)
    await accepted_deal(client, rounds=3)
    assert (await client.advance(1000)).height == 5
    assert [(await client.block(height)).header.pulse for height in (3, 4, 5)] == [8, 16, 1000]


def test_signatures_are_kept_of_only_so_many_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(signatures, "WINDOW_BLOCKS", 2)
    window = signatures.SignatureWindow(tmp_path, 0)
    for height in (1, 2, 3):
        window.add(height, block(height))
    assert kept(window) == [2, 3]


async def test_an_answer_is_read_only_so_far(monkeypatch):
    monkeypatch.setattr(endpoint, "ANSWER_BYTES_MAX", 9)

    async def answer(request):
        status, size = map(int, request.path[1:].split("/"))
        return web.Response(status=status, body=b'{"error":""}'.ljust(size)[:size])

    async with site(answer) as url, aiohttp.ClientSession() as session:
        assert await Source(session, url).get("/200/20", api.Problem, bytes_max=20)
        with pytest.raises(SourceError, match="more than 20 bytes"):
            await Source(session, url).get("/200/21", api.Problem, bytes_max=20)
        node = endpoint.Endpoint(url, 60)
        try:
            assert len(await node.post("/200/9", b"", {})) == 9
            assert await node.get("/200/20", api.Problem, bytes_max=20)
            for asking in (
                lambda: node.post("/200/10", b"", {}),
                lambda: node.get("/200/21", api.Problem, bytes_max=20),
                lambda: node.get(f"/400/{endpoint.PROBLEM_BYTES_MAX + 1}", api.Problem),
            ):
                with pytest.raises(Miss, match="answered with more than"):
                    await asking()
        finally:
            await node.close()


async def test_only_so_many_redirects_are_followed():
    async def redirect(request):
        if left := int(request.path[1:]):
            raise web.HTTPFound(f"/{left - 1}")
        return web.Response()

    async def status(url):
        async with addresses.Guard(allow_private=True).get(url, aiohttp.ClientTimeout()) as got:
            return got.status

    async with site(redirect) as url:
        assert await status(f"{url}/{addresses.REDIRECTS_MAX}") == 200
        with pytest.raises(addresses.UrlRefused, match="more than"):
            await status(f"{url}/{addresses.REDIRECTS_MAX + 1}")


async def test_a_providers_request_has_a_size(desk):  # noqa: F811
    async with server.serve_data(desk, "127.0.0.1", 0) as url:
        for more, status in ((0, 400), (1, 413)):
            body = bytes(retrieval.MESSAGE_BYTES_MAX + more)
            assert (await ask(url, bytes(32), body))[0] == status


@pytest.mark.parametrize("bound", ["TRANSFERS_MAX", "TRANSFERS_PER_DEAL_MAX"])
async def test_a_provider_runs_only_so_many_transfers(desk, client, monkeypatch, bound):  # noqa: F811
    deal, signer, go = await stored(desk, some_data()), await client.signer(ALICE), asyncio.Event()
    stream = server._Handlers._stream

    async def held(*arguments):
        await go.wait()
        return await stream(*arguments)

    async def fetch():
        nonce = await nonce_of(url)
        request = retrieval.sign_request(signer, ALICE.account, deal, BOB.account, nonce)
        status, _ = await ask(url, deal, request)
        go.set()
        return status

    monkeypatch.setattr(server, bound, 2)
    monkeypatch.setattr(server._Handlers, "_stream", held)
    async with server.serve_data(desk, "127.0.0.1", 0) as url:
        assert sorted(await asyncio.gather(fetch(), fetch(), fetch())) == [200, 200, 429]


def test_a_local_etcd_has_only_so_many_members(tmp_path):
    check_edge(lambda n: local_etcd.LocalEtcd(tmp_path, n), local_etcd.MEMBERS_MAX, match="members")


def test_a_personal_nodes_log_is_trimmed_one_byte_past_its_limit():
    most, path = personal_node.LOG_BYTES_MAX, personal_node.log_path()
    for size, left in ((most, most), (most + 1, 0)):
        write_file(path, bytes(size))
        personal_node.trim_log()
        assert path.stat().st_size == left
