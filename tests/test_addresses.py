"""Addresses beyond this test's own loopback servers are only ever judged, never connected to."""

import socket

import aiohttp
import pytest
from aiohttp import web
from yarl import URL

from sion.addresses import Guard, PrivateAddress, UrlRefused, http_url, is_public, parse_host_port
from sion.errors import SionError
from tests.storage.rigs import site

TIMEOUT = aiohttp.ClientTimeout(total=10)
PRIVATE = """127.0.0.1 127.9.9.9 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.0.1 100.64.0.1
    192.0.0.9 224.0.0.1 255.255.255.255 ::1 :: fe80::1 fe80::1%eth0 fc00::1 fec0::1 ff0e::1
    ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:7f00:1:: 2001::1 127.1 2130706433 0177.0.0.1"""


class Resolver:
    def __init__(self, **names):
        self.names = names
        self.asked = []

    async def resolve(self, host, port=0, family=0):
        self.asked.append(host)
        if host not in self.names:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        entry = {"hostname": host, "port": port, "family": socket.AF_INET, "proto": 0, "flags": 0}
        return [entry | {"host": address} for address in self.names[host].split()]


@pytest.mark.parametrize("address", PRIVATE.split())
def test_an_address_is_not_public(address):
    assert not is_public(address)


@pytest.mark.parametrize(
    "address", ["8.8.8.8", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::808:808"]
)
def test_an_address_is_public(address):
    assert is_public(address)


@pytest.mark.parametrize("host", ["10.0.0.1", "[::1]", "[::ffff:7f00:1]", "2130706433", "127.1"])
def test_a_host_written_as_an_address_is_judged_without_a_resolver(host):
    with pytest.raises(PrivateAddress):
        Guard().check(URL(f"http://{host}/"))
    Guard(allow_private=True).check(URL(f"http://{host}/"))


async def test_every_address_that_a_name_resolves_to_must_be_public():
    guard = Guard(resolver=Resolver(good="8.8.8.8", inner="10.0.0.1", mixed="8.8.8.8 169.254.0.1"))
    assert [each["host"] for each in await guard.resolve("good")] == ["8.8.8.8"]
    for name in ("inner", "mixed"):
        with pytest.raises(PrivateAddress, match=f"'{name}' resolves to"):
            await guard.resolve(name)


@pytest.mark.parametrize(
    "text",
    ["", "file:///x", "ftp://a/x", "http://", "http://a:99999/", "http://u:p@a/", "http://["],
)
def test_only_plain_http_urls_are_followed(text):
    with pytest.raises(UrlRefused):
        http_url(text)


@pytest.mark.parametrize("inner_host", ["127.0.0.1", "inner"])
async def test_a_redirect_is_checked_like_the_first_url(inner_host):
    reached = []

    async def inner(request):
        reached.append(request.path)
        return web.Response(body=b"inside")

    async def outer(request):
        raise web.HTTPFound(URL(inner_url).with_host(inner_host))

    async def get(*allowed):
        resolver = Resolver(outer="127.0.0.1", inner="127.0.0.1")
        url = str(URL(outer_url).with_host("outer"))
        async with Guard(private_hosts=allowed, resolver=resolver).get(url, TIMEOUT) as response:
            return await response.read()

    async with site(inner) as inner_url, site(outer) as outer_url:
        outer_port, inner_port = URL(outer_url).port, URL(inner_url).port
        with pytest.raises(PrivateAddress, match="outer"):
            await get()
        with pytest.raises(PrivateAddress, match=inner_host):
            await get(f"outer:{outer_port}", f"{inner_host}:{outer_port}")
        assert reached == []
        assert await get(f"outer:{outer_port}", f"{inner_host}:{inner_port}") == b"inside"


@pytest.mark.parametrize(("target", "cause"), [("/", "more than 5"), ("file:///x", "not an http")])
async def test_a_redirect_that_leads_nowhere_is_refused(target, cause):
    async def redirect(request):
        raise web.HTTPFound(target)

    async with site(redirect) as url:
        with pytest.raises(UrlRefused, match=cause):
            async with Guard(allow_private=True).get(url, TIMEOUT):
                pass


@pytest.mark.parametrize(
    ("text", "normal"),
    [
        (" Wiki.Corp.:080 ", "wiki.corp:80"),
        ("10.0.0.1:65535", "10.0.0.1:65535"),
        ("[0:0::1]:8080", "[::1]:8080"),
        ("bücher.example:443", "xn--bcher-kva.example:443"),
        ("my_service:1", "my_service:1"),
    ],
)
def test_a_host_and_port_have_one_spelling(text, normal):
    assert parse_host_port(text) == normal == parse_host_port(normal)


NO_HOST_PORT = """wiki wiki: :80 wiki:0 wiki:65536 wiki:٨٠ wiki:80/ http://wiki:80 u@wiki:80 *:80
    *.corp:80 ::1:80 [::1] [wiki]:80 127.1:80 10.0.0.0/8:80 a..b:80 .:80 a%0ab:80"""


@pytest.mark.parametrize("text", [*NO_HOST_PORT.split(), "", "a b:80", "a\n:80", "a" * 64 + ":80"])
def test_anything_else_is_no_host_and_port(text):
    with pytest.raises(SionError, match="is not HOST:PORT"):
        parse_host_port(text)


async def test_a_named_private_host_admits_no_other_port_or_name_of_its_address():
    resolver = Resolver(wiki="10.0.0.1", alias="10.0.0.1")
    guard = Guard(private_hosts=["WIKI:8080", "[fc00:0::1]:80"], resolver=resolver)
    assert await guard.addresses("wiki", 8080) == ["10.0.0.1"]
    guard.check(URL("http://[fc00::0:1]/"))
    for host, port in [("wiki", 80), ("alias", 8080), ("10.0.0.1", 8080), ("fc00::1", 81)]:
        with pytest.raises(PrivateAddress):
            await guard.addresses(host, port)
