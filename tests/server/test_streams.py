import asyncio

import aiohttp
import pytest

from sion.api.routing import Route
from sion.server import streams
from sion.server.groups import Group, Site
from sion.server.metrics import Metrics
from sion.server.streams import EventStream


async def test_a_reader_that_does_not_read_is_cut_off(monkeypatch):
    monkeypatch.setattr(streams, "WRITE_SECONDS_MAX", 0.05)
    stream, is_cut_off = EventStream(), asyncio.Event()

    async def respond(request):
        stream.send("first")
        response = await stream.respond(request)
        is_cut_off.set()
        return response

    route = Route("GET", "/events", "events", "Events", "text/event-stream")
    site = Site("test", [Group([(route, respond)], None)], None, Metrics())
    async with (
        asyncio.timeout(60),
        site.serving("127.0.0.1", 0) as url,
        aiohttp.ClientSession() as http,
        http.get(f"{url}/events") as response,
    ):
        while not is_cut_off.is_set():
            stream.send(b"x" * (1 << 20))
            await asyncio.sleep(0.001)
        with pytest.raises(aiohttp.ClientError):
            await response.read()
