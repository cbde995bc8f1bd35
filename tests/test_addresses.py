"""Addresses beyond this test's own loopback servers are only ever judged, never connected to."""

import socket

import aiohttp
import pytest
from aiohttp import web
from yarl import URL

from sion.addresses import Guard, PrivateAddress, UrlRefused, http_url, is_public
from tests.storage.rigs import site

TIMEOUT = aiohttp.ClientTimeout(total=10)
PRIVATE = """127.0.0.1 127.9.9.9 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.0.1 100.64.0.1
    192.0.0.9 224.0.0.1 255.255.255.255 ::1 :: fe80::1 fe80::1%eth0 fc00::1 fec0::1 ff0e::1
    ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:7f00:1:: 2001::1 127.1 2130706433 0177.0.0.1"""


class Resolver:
    def __init__(self, **names):
        self.names = names

    async def resolve(self, host, port=0, family=0):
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
        with pytest.raises(PrivateAddress, match="outer"):
            await get()
        with pytest.raises(PrivateAddress, match=inner_host):
            await get("outer")
        assert reached == []
        assert await get("outer", inner_host) == b"inside"


@pytest.mark.parametrize(("target", "cause"), [("/", "more than 5"), ("file:///x", "not an http")])
async def test_a_redirect_that_leads_nowhere_is_refused(target, cause):
    async def redirect(request):
        raise web.HTTPFound(target)

    async with site(redirect) as url:
        with pytest.raises(UrlRefused, match=cause):
            async with Guard(allow_private=True).get(url, TIMEOUT):
                pass
