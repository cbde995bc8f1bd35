import asyncio
import ssl
from contextlib import asynccontextmanager, suppress
from unittest.mock import Mock

import pytest
from aiohttp import web

from sion.node import connections
from sion.node.serving import answering, listen
from tests.certificates import certified

ROOM = 1 << 20
LARGE = bytes(32 << 20)
"""More than the kernel takes on behalf of a reader."""


class Server:
    def __init__(self):
        self.bodies, self.writers, self.tls = [], [], {}
        self.waiting, self.release = asyncio.Event(), asyncio.Event()

    async def handle(self, request):
        if request.path == "/early":
            return web.Response(body=b"unread")
        if request.path == "/stream":
            await (response := web.StreamResponse()).prepare(request)
            await connections.write(request, response, b"~" * ROOM)
            await self.release.wait()
            return response
        with suppress(ConnectionError):
            self.bodies.append(await request.read())
        if request.path == "/wait":
            self.waiting.set()
            await self.release.wait()
        return web.Response(body=LARGE if request.path == "/large" else b"done")

    async def send(self, data):
        reader, writer = await asyncio.open_connection(*self.address, **self.tls)
        self.writers.append(writer)
        writer.write(data)
        return reader, writer

    async def ask(self, data):
        return await answer((await self.send(data))[0])


def post(body=b"", path="/", missing=0):
    head = f"POST {path} HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body) + missing}\r\n\r\n"
    return head.encode() + body


async def answer(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    await reader.readexactly(int(head.partition(b"Content-Length: ")[2].split()[0]))
    return head


@pytest.fixture
def serving(monkeypatch, caplog, tmp_path):
    @asynccontextmanager
    async def serve(tls=False, **limits):
        for name, value in limits.items():
            monkeypatch.setattr(connections, name, value)
        server, application = Server(), web.Application()
        application.router.add_post("/{path:.*}", server.handle)
        context = certified("node.test", tmp_path / "pem") if tls else None
        if tls:
            trusting = ssl.create_default_context(cafile=tmp_path / "pem")
            server.tls = {"ssl": trusting, "server_hostname": "node.test"}
        with listen("127.0.0.1", 0) as listener:
            server.address = listener.getsockname()
            async with answering(application, listener, context), asyncio.timeout(60):
                try:
                    yield server
                finally:
                    server.release.set()
                    for writer in server.writers:
                        writer.transport.abort()
        assert not caplog.records

    return serve


ENDLESS_HEAD = b"POST / HTTP/1.1\r\n" + b"".join(b"X%d: %8000d\r\n" % (n, n) for n in range(55))


@pytest.mark.parametrize(
    "unfinished", [post(bytes(440_000), missing=1), ENDLESS_HEAD], ids=["body", "head"]
)
async def test_the_largest_unfinished_request_gives_way(serving, unfinished):
    async with serving(HELD_BYTES_MAX=ROOM) as server:
        small, its_writer = await server.send(post(b"smal", missing=1))
        answers = [asyncio.create_task(server.ask(unfinished)) for _ in range(3)]
        done, left = await asyncio.wait(answers, return_when=asyncio.FIRST_COMPLETED)
        assert done.pop().result().startswith(b"HTTP/1.1 429 Too Many Requests\r\nRetry-After: 1")
        its_writer.write(b"l")
        assert b" 200 " in await answer(small)
        assert server.bodies == [b"small"]
        assert len(left) == 2
        for each in left:
            each.cancel()


async def test_what_is_finished_takes_no_room(serving):
    async with serving(HELD_BYTES_MAX=ROOM) as server:
        waiting = []
        for _ in range(4):
            waiting.append(await server.send(post(bytes(400_000), "/wait")))
            await server.waiting.wait()
            server.waiting.clear()
        server.release.set()
        for reader, writer in waiting:
            assert b" 200 " in await answer(reader)
            writer.write(post(bytes(400_000)))
            assert b" 200 " in await answer(reader)


async def test_a_body_that_was_answered_unread_takes_no_room(serving):
    async with serving(HELD_BYTES_MAX=ROOM) as server:
        idle = []
        for _ in range(3):
            reader, writer = await server.send(post(path="/early", missing=400_000))
            assert b" 200 " in await answer(reader)
            writer.write(bytes(400_000))
            idle.append((reader, writer))
        assert b" 200 " in await server.ask(post(bytes(500_000)))
        for reader, writer in idle:
            writer.write(post())
            assert b" 200 " in await answer(reader)


@pytest.mark.parametrize("tls", [False, True])
async def test_a_connection_serves_again_after_a_large_answer(serving, tls):
    async with serving(tls, HELD_BYTES_MAX=ROOM) as server:
        reader, writer = await server.send(post(path="/large"))
        await answer(reader)
        writer.write(post(bytes(600_000)))
        assert b" 200 " in await answer(reader)


@pytest.mark.parametrize("tls", [False, True])
async def test_a_reader_that_does_not_read_is_cut_off_when_room_runs_out(serving, tls):
    async with serving(tls, HELD_BYTES_MAX=ROOM) as server:
        readers = []
        for _ in range(3):
            readers.append((await server.send(post(path="/large")))[0])
            await readers[-1].readuntil(b"\r\n\r\n")
        assert b" 200 " in await server.ask(post())
        reading = (reader.readexactly(len(LARGE)) for reader in readers)
        read = await asyncio.gather(*reading, return_exceptions=True)
        assert 1 <= sum(each == LARGE for each in read) <= 2


async def test_what_a_stream_has_delivered_over_tls_takes_no_room(serving):
    async with serving(tls=True, HELD_BYTES_MAX=ROOM) as server:
        readers = []
        for _ in range(3):
            readers.append((await server.send(post(path="/stream")))[0])
            left = ROOM
            while left:
                left -= (await readers[-1].readline()).count(b"~")
        server.release.set()
        assert [await reader.readline() for reader in readers] == [b"0\r\n"] * 3


async def test_one_connection_too_many_closes_the_quietest_that_is_not_being_served(serving):
    async with serving(CONNECTIONS_MAX=3) as server:
        served, _ = await server.send(post(path="/wait"))
        await server.waiting.wait()
        quiet, _ = await server.send(post())
        await answer(quiet)
        recent, its_writer = await server.send(post())
        await answer(recent)
        assert b" 200 " in await server.ask(post())
        assert (await quiet.read()).startswith(b"HTTP/1.1 429")
        its_writer.write(post())
        server.release.set()
        assert b" 200 " in await answer(recent)
        assert b" 200 " in await answer(served)


async def test_a_request_that_was_taken_is_never_told_429(serving):
    async with serving(CONNECTIONS_MAX=1) as server:
        served, _ = await server.send(post(path="/wait"))
        await server.waiting.wait()
        assert b" 200 " in await server.ask(post())
        assert await served.read() == b""


async def test_requests_sent_ahead_of_an_answer_are_not_kept(serving):
    async with serving() as server:
        reader, writer = await server.send(post(b"first", "/wait"))
        await server.waiting.wait()
        writer.write(post(b"ahead"))
        await server.ask(post(b"other"))
        server.release.set()
        assert b" 200 " in await answer(reader)
        assert await reader.read() == b""
        assert server.bodies == [b"first", b"other"]


async def test_a_client_that_waits_for_leave_to_send_can_still_be_told_429(serving):
    head = post(missing=440_001).replace(b"Host:", b"Expect: 100-continue\r\nHost:")
    async with serving(HELD_BYTES_MAX=ROOM) as server:
        answers = []
        for _ in range(3):
            reader, writer = await server.send(head)
            assert b" 100 " in await reader.readuntil(b"\r\n\r\n")
            writer.write(bytes(440_000))
            answers.append(asyncio.create_task(answer(reader)))
        done, left = await asyncio.wait(answers, return_when=asyncio.FIRST_COMPLETED)
        assert b" 429 " in done.pop().result()
        for each in left:
            each.cancel()


async def test_an_answer_counts_whole_while_only_its_end_is_unsent(serving, monkeypatch):
    charges = []
    monkeypatch.setattr(connections.Connections, "charge", lambda *given: charges.append(given[2]))
    async with serving() as server:
        await server.ask(post(path="/large"))
    assert (max(charges), charges[-1]) == (len(LARGE), 0)


async def test_a_refused_request_is_let_go_before_the_loop_reads_the_next():
    http, transport = Mock(), Mock(**{"is_closing.return_value": False})
    connection = connections.Connection(connections.Connections(), http)
    connection.connection_made(transport)
    connection.refuse()
    http.connection_lost.assert_called_once()
