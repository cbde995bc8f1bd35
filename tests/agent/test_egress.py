"""Every connection goes to this test's own loopback servers. Other addresses are only judged."""

import asyncio
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from aiohttp import web
from yarl import URL

from sion import addresses
from sion.agent import egress
from sion.agent.egress import EgressProxy
from sion.errors import SionError
from tests.storage.rigs import site
from tests.test_addresses import Resolver


class Served:
    def __init__(self, path, log):
        self.path, self.log, self.writers = path, log, []

    async def open(self, first=""):
        reader, writer = await asyncio.open_unix_connection(self.path)
        self.writers.append(writer)
        writer.write(first.encode("latin-1"))
        return reader, writer

    async def ask(self, request):
        reader, writer = await self.open(request)
        answer = await reader.read()
        writer.close()
        return answer.decode()

    @property
    def lines(self):
        return [str(entry) for entry in self.log]


@asynccontextmanager
async def serving(*arguments, **options):
    # A socket's path has about a hundred bytes, which pytest's folders can exceed.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "proxy")
        async with asyncio.timeout(20), EgressProxy(*arguments, **options).serve(path) as log:
            served = Served(path, log)
            yield served
        assert not await asyncio.to_thread(path.exists)
        for writer in served.writers:
            writer.close()


def get(url, headers=""):
    return f"GET {url} HTTP/1.1\r\nHost: x\r\n{headers}\r\n"


def connect(target):
    return f"CONNECT {target} HTTP/1.0\r\n\r\n"


@pytest.fixture
async def origin():
    """Its HOST:PORT, and the requests that it has seen."""
    seen = []

    async def answer(request):
        seen.append((request.path_qs, request.headers, await request.read()))
        return web.Response(text=f"hello from {request.path}")

    async with site(answer) as url:
        yield URL(url).authority, seen


@asynccontextmanager
async def raw_server(handle):
    async def attend(reader, writer):
        await handle(reader, writer)
        writer.close()

    async with await asyncio.start_server(attend, "127.0.0.1", 0) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"


async def echo(reader, writer):
    while data := await reader.read(1 << 16):
        writer.write(data)
        await writer.drain()


@pytest.mark.parametrize(
    ("pattern", "named", "others"),
    [
        ("API.example.com.", "api.example.com:80 api.example.com:443", "x.api.example.com:80"),
        (" example.com:22 ", "example.com:22", "example.com:80 myexample.com:22"),
        ("*.example.org:8443", "a.example.org:8443 a.b.example.org:8443", "example.org:8443"),
        ("*.example.org", "a.example.org:443", "aexample.org:443 a.example.org.evil:443"),
        ("*", "anything.example:80 8.8.8.8:443", "anything.example:25"),
        ("*:22", "anything.example:22", "anything.example:443"),
        ("*.bücher.example", "a.xn--bcher-kva.example:80", "a.bucher.example:80"),
    ],
)
def test_a_pattern_names_hosts_and_ports(pattern, named, others):
    proxy = EgressProxy([pattern])
    for target in f"{named} {others}".split():
        assert proxy.names(*addresses.split_authority(target)) == (target in named.split())


@pytest.mark.parametrize(
    "pattern", ["", "*example.com", "a.*.com", "**", "*.", "https://a.com", "a.com/x", "a.com:0"]
)
def test_a_malformed_pattern_is_refused(pattern):
    with pytest.raises(SionError, match="is not a host to admit"):
        EgressProxy([pattern])


async def test_a_plain_request_goes_to_the_site_of_its_url(origin):
    place, seen = origin
    async with serving([], [place]) as proxy:
        assert proxy.path.stat().st_mode & 0o777 == 0o600
        headers = "Proxy-Authorization: x\r\nX-Mine: 1\r\n"
        for _ in range(2):
            answer = await proxy.ask(get(f"HTTP://{place}/a%20b?q=1", headers))
    assert answer.startswith("HTTP/1.1 200 OK")
    assert answer.endswith("hello from /a b")
    path, headers, _ = seen[0]
    assert path == "/a%20b?q=1"
    assert dict(headers) == {"Host": place, "X-Mine": "1", "Connection": "close"}
    (entry,) = proxy.log
    assert entry.admitted
    assert entry.bytes_received == 2 * len(answer)
    sizes = f"{entry.bytes_sent} bytes sent, {entry.bytes_received} received"
    assert str(entry) == f"{place} admitted: {sizes} (2 times)"


async def test_a_body_follows_the_host_s_word_to_continue(origin):
    place, seen = origin
    head = f"PUT http://{place} HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\n"
    async with serving([], [place]) as proxy:
        reader, writer = await proxy.open(head + "Content-Length: 300000\r\n\r\n")
        assert b" 100 " in await reader.readuntil(b"\r\n\r\n")
        writer.write(b"x" * 300_000)
        assert (await reader.read()).endswith(b"hello from /")
    assert seen[0][2] == b"x" * 300_000


@pytest.mark.parametrize(
    "ending",
    ["\r\n", "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n"],
)
async def test_a_kept_alive_connection_carries_no_second_request(origin, ending):
    place, seen = origin
    first = f"POST http://{place}/first HTTP/1.1\r\nHost: x\r\nConnection: keep-alive\r\n{ending}"
    async with serving([], [place]) as proxy:
        answer = await proxy.ask(first + get("http://other.example/second"))
    assert "Connection: close" in answer
    assert answer.endswith("hello from /first")
    assert [path for path, _, _ in seen] == ["/first"]


async def test_a_tunnel_carries_both_ways_until_each_ends():
    data = bytes(range(256)) * 4096
    async with raw_server(echo) as place, serving([], [place]) as proxy:
        reader, writer = await proxy.open(connect(place) + "early")
        assert b" 200 " in await reader.readuntil(b"\r\n\r\n")
        writer.write(data)
        writer.write_eof()
        assert await reader.read() == b"early" + data
    assert proxy.lines == [f"{place} admitted: 1048581 bytes sent, 1048581 received"]


async def test_a_name_that_is_not_admitted_is_never_resolved():
    resolver = Resolver()
    async with serving(["api.example"], resolver=resolver) as proxy:
        for request in (get("http://data.evil.example/"), connect("api.example:22")):
            answer = await proxy.ask(request)
            assert answer.startswith("HTTP/1.1 403")
            assert "not a named host" in answer
    assert resolver.asked == []
    assert proxy.lines[1] == "api.example:22 refused: it is not a named host and port"


async def test_a_named_host_is_refused_at_a_private_address(origin):
    place, seen = origin
    port = place.split(":")[1]
    resolver = Resolver(inner="127.0.0.1", alias="127.0.0.1")
    async with serving([f"*:{port}"], [f"inner:{port}"], resolver) as proxy:
        for host in ("alias", "127.0.0.1", "[::ffff:7f00:1]"):
            for request in (get(f"http://{host}:{port}/"), connect(f"{host}:{port}")):
                assert "its address is private" in await proxy.ask(request)
        assert seen == []
        assert "hello" in await proxy.ask(get(f"http://INNER.:{port}/"))
    assert [entry.admitted for entry in proxy.log] == [False, False, False, True]


async def test_the_address_that_was_checked_is_the_one_connected_to(origin, monkeypatch):
    place, seen = origin
    target = place.replace("127.0.0.1", "moving")
    monkeypatch.setattr(addresses, "is_public", lambda address: address == "127.0.0.1")
    resolver = Resolver(moving="127.0.0.1")
    async with serving([target], resolver=resolver) as proxy:
        assert "hello" in await proxy.ask(get(f"http://{target}/"))
        assert resolver.asked == ["moving"]
        resolver.names["moving"] = "::ffff:127.0.0.1"
        assert "its address is private" in await proxy.ask(get(f"http://{target}/"))
    assert len(seen) == 1


async def test_a_host_that_cannot_be_reached_is_logged_so():
    async def babble(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"not HTTP\r\n\r\n")

    async with raw_server(echo) as closed:
        pass
    async with raw_server(babble) as odd, serving(["gone"], [closed, odd], Resolver()) as proxy:
        for place, why in [("gone", "not resolve"), (closed, "no connection"), (odd, "no answer")]:
            assert (await proxy.ask(get(f"http://{place}/"))).startswith("HTTP/1.1 502")
            assert why in proxy.lines[-1]


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        (get("/relative"), 400),
        (get("https://a.example/"), 400),
        (get("http://a.example@b.example/"), 400),
        (get("http://a.example\\.b.example/"), 400),
        (connect("a.example"), 400),
        (connect("\x1b[2J:443"), 400),
        ("\x16\x03\x01\xff", 400),
        (get("http://a.example/", "X: " + "x" * 100_000 + "\r\n"), 431),
    ],
    ids=range(8),
)
async def test_what_is_no_request_for_a_proxy_is_turned_away(request_, status):
    resolver = Resolver()
    async with serving(["*"], resolver=resolver) as proxy:
        assert (await proxy.ask(request_)).startswith(f"HTTP/1.1 {status}")
    assert resolver.asked == []
    assert proxy.lines[0].startswith("a request refused: it is n")


async def test_nothing_goes_out_once_the_log_is_full(origin, monkeypatch):
    place, seen = origin
    monkeypatch.setattr(egress, "DESTINATIONS_MAX", 3)
    async with serving([], [place]) as proxy:
        for target in [*(f"host-{number}" for number in range(5)), place]:
            await proxy.ask(get(f"http://{target}/"))
    assert proxy.lines[3:] == ["a request refused: the log is full at 3 hosts (3 times)"]
    assert seen == []


async def test_connections_are_bounded_and_end_with_the_proxy(monkeypatch):
    monkeypatch.setattr(egress, "CONNECTIONS_MAX", 2)
    ended = asyncio.Event()

    async def wait(reader, writer):
        await reader.read()
        ended.set()

    async with raw_server(wait) as place, serving([], [place]) as proxy:
        await proxy.open()
        reader, _ = await proxy.open(connect(place))
        await reader.readuntil(b"\r\n\r\n")
        assert (await proxy.ask("")).startswith("HTTP/1.1 503")
    async with asyncio.timeout(10):
        await ended.wait()


async def test_a_name_that_was_still_being_resolved_is_logged():
    asked = asyncio.Event()

    class Hanging:
        async def resolve(self, *arguments):
            asked.set()
            await asyncio.Future()

    async with serving(["*.example"], resolver=Hanging()) as proxy:
        await proxy.open(connect("data.example:443"))
        await asked.wait()
    assert proxy.lines == ["data.example:443 admitted: it was given up while connecting"]


async def test_a_silent_connection_is_closed():
    async with raw_server(echo) as place, serving([], [place], idle_seconds=0.05) as proxy:
        assert await proxy.ask("GET http://") == ""
        assert "HTTP/1.1 200 Connection established\r\n\r\n".startswith(
            await proxy.ask(connect(place))
        )


async def test_a_path_that_cannot_hold_a_socket_is_named(tmp_path):
    with pytest.raises(SionError, match="the proxy cannot listen at"):
        async with EgressProxy([]).serve(tmp_path / ("x" * 200)):
            pass
