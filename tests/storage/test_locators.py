import asyncio
import gzip
import os
from contextlib import suppress

import pytest
from aiohttp import web

from sion.client import Deal, SionError
from sion.storage import locators
from sion.storage.content import WrongData, describe
from sion.storage.locators import LocatorRefused, Unavailable, local_locator, located
from sion.storage.shelf import Shelf
from tests.actors import ALICE, CAROL
from tests.storage.rigs import site, some_data, terms_for

DATA = some_data()


async def take(locator, poster=ALICE, allow_local=True):
    deal = Deal(poster.account, None, poster.account, None, terms_for(DATA, locator=locator))
    shelf = Shelf(bytes(32), bytes(32))
    await shelf.keep(poster.account, deal.terms, located(deal, allow_local=allow_local))
    return shelf.data_path(poster.account).read_bytes()


async def test_loopback_needs_allow_local(origin):
    with pytest.raises(LocatorRefused, match="--allow-local"):
        await take(origin, allow_local=False)
    assert await take(origin) == DATA


async def test_a_local_locator_serves_only_the_poster_who_had_the_whole_file(tmp_path):
    file = tmp_path / "a file: é"
    file.write_bytes(DATA)
    locator = local_locator(file, describe(file, ALICE.account).possession)
    with pytest.raises(LocatorRefused, match="--allow-local"):
        await take(locator, allow_local=False)
    with pytest.raises(WrongData, match="does not show that its poster has all"):
        await take(locator, CAROL)  # who has copied the root and the locator from the ledger
    assert Shelf(bytes(32), bytes(32)).deals() == []
    for bare in (str(file), file.as_uri(), f"local:{file}", ""):
        with pytest.raises(LocatorRefused):
            await take(bare, CAROL)
    assert await take(locator) == DATA


async def test_a_local_locator_names_a_regular_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(WrongData, match="not a regular file"):
        await take(local_locator(tmp_path / "pipe", bytes(32)))
    with pytest.raises(Unavailable, match="cannot read"):
        await take(local_locator(tmp_path / "missing", bytes(32)))
    with pytest.raises(SionError, match="too long for a locator"):
        local_locator(tmp_path / ("x" * 250), bytes(32))


@pytest.mark.parametrize(
    ("path", "error", "cause"),
    [
        ("endless", WrongData, "longer than"),
        ("large", WrongData, "longer than"),
        ("zipped", WrongData, "has the root|longer than"),
        ("dripping", Unavailable, "timed out"),
        ("missing", Unavailable, "HTTP 404"),
    ],
)
async def test_a_download_is_bounded(path, error, cause, monkeypatch):
    async def answer(request):
        match path:
            case "large":
                return web.Response(body=DATA * 2)
            case "zipped":
                return web.Response(body=gzip.compress(DATA), headers={"Content-Encoding": "gzip"})
            case "missing":
                raise web.HTTPNotFound
        response = web.StreamResponse()
        await response.prepare(request)
        with suppress(ConnectionError):
            while True:
                await response.write(DATA if path == "endless" else b"x")
                await asyncio.sleep(0.01)
        return response

    if path == "dripping":
        monkeypatch.setattr(locators, "DOWNLOAD_SECONDS_BASE", 0.1)
    async with site(answer) as url:
        with pytest.raises(error, match=cause):
            await take(url)
