"""Data, deals, web servers and running providers for the tests of storage."""

import asyncio
import random
import time
from contextlib import asynccontextmanager, suppress

from aiohttp import web

from sion.client import USD, AcceptDeal, DealTerms, PostDeal, deal_id
from sion.crypto.bundle import bundle_root
from sion.storage.content import leaves_in
from sion.storage.limits import Limits
from sion.storage.provider import open_provider
from tests.actors import ALICE, BOB


def some_data(size=20_000, seed=0):
    return random.Random(seed).randbytes(size)


def terms_for(data, **changes):
    usual = {"price": USD // 2, "rounds": 6, "accept_by": 200, "collateral": 3 * USD}
    return DealTerms(
        **{"root": bundle_root(data), "leaves": leaves_in(len(data))} | usual | changes
    )


async def pieces_of(data, size=70_001):
    for start in range(0, len(data), size):
        yield data[start : start + size]


async def post(client, data, provider=BOB, poster=ALICE, agent=None, **changes):
    posting = PostDeal(terms_for(data, **changes), provider and provider.account, agent)
    result = await client.send(poster, posting)
    assert result.ok, result.outcome.reason
    return deal_id(result.outcome.digest)


async def stored(desk, data, **changes):
    """A deal that the desk has the data of, and has accepted."""
    deal = await post(desk.client, data, **changes)
    await desk.shelf.keep(deal, terms_for(data), pieces_of(data))
    assert (await desk.client.send(desk.wallet, AcceptDeal(deal))).ok
    return deal


async def eventually(check):
    deadline = time.monotonic() + 30
    while not (await outcome if asyncio.iscoroutine(outcome := check()) else outcome):
        assert time.monotonic() < deadline, "it never happened"
        await asyncio.sleep(0.02)


async def reaches(client, deal, **wanted):
    async def check():
        value = (await client.deal(deal)).value
        return all(getattr(value, name) == each for name, each in wanted.items())

    await eventually(check)


@asynccontextmanager
async def site(handler):
    application = web.Application()
    application.router.add_route("*", "/{path:.*}", handler)
    runner = web.AppRunner(application, shutdown_timeout=0.05)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


@asynccontextmanager
async def running(desk, **limits):
    async with open_provider(desk, Limits(**{"allow_local": True} | limits)) as provider:
        task = asyncio.create_task(provider.run())
        try:
            yield task
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task
