import asyncio
from dataclasses import replace

import pytest
from aiohttp import web

from sion.client import USD, AcceptDeal, Client, CloseDeal, Wallet
from sion.ledger.fields import short
from sion.node.devnet import Settings, serve_devnet
from sion.storage.desk import Desk
from sion.storage.limits import Limits
from sion.storage.provider import open_provider
from sion.storage.shelf import Shelf, space_for
from sion.store.files import InUse
from tests.actors import ALICE, BOB, CAROL, proxy
from tests.storage.rigs import (
    eventually,
    pieces_of,
    post,
    reaches,
    running,
    site,
    some_data,
    stored,
    terms_for,
)

DATA = some_data()


async def says(said, *words):
    await eventually(lambda: any(all(word in line for word in words) for line in said))


async def test_it_accepts_only_what_it_should(desk, client, origin, said):
    declined = {
        "--max-size": await post(client, DATA * 9, locator=origin),
        "--min-price": await post(client, DATA, locator=origin, price=USD // 100),
        "--max-collateral": await post(client, DATA, locator=origin, collateral=101 * USD),
        "has the root": await post(client, some_data(seed=1), locator=origin),
        "leaf count of 5": await post(client, DATA, locator=origin, leaves=6),
        "no locator": await post(client, DATA),
        "own": await post(client, DATA, None, BOB, locator=origin),
    }
    anothers = await post(client, DATA, CAROL, locator=origin)
    async with running(desk, size_bytes=100_000, price_min=USD // 10):
        taken = [await post(client, DATA, provider, locator=origin) for provider in (BOB, None)]
        for deal in taken:
            await reaches(client, deal, status="Active", provider=BOB.account)
        for cause, deal in declined.items():
            await says(said, f"declined deal {short(deal)}", cause)
    for deal in (anothers, *declined.values()):
        assert (await client.deal(deal)).value.status == "Open"
    assert desk.shelf.deals() == sorted(taken)


async def test_it_waits_for_money_and_for_space(desk, client, origin, said, monkeypatch):
    monkeypatch.setattr("sion.storage.intake.RETRY_SECONDS_FIRST", 0)
    poor = Wallet.generate("poor")
    await client.faucet(poor.account, 3 * USD)  # the collateral, and nothing for fees
    first = await post(client, DATA, None, locator=origin, rounds=1)
    async with running(replace(desk, wallet=poor), space_bytes=space_for(terms_for(DATA)) + 100):
        await says(said, f"put off deal {short(first)}", "kept for fees")
        await client.faucet(poor.account, 10 * USD)
        await reaches(client, first, status="Active")
        second = await post(client, DATA, None, locator=origin)
        await says(said, f"put off deal {short(second)}", "--max-space")
        await client.advance(24)
        await reaches(client, second, status="Active")
        assert desk.shelf.deals() == [second]


async def test_a_stalled_locator_delays_nothing_and_a_lost_race_costs_nothing(desk, client, said):
    asked, release = asyncio.Event(), asyncio.Event()

    async def stall(request):
        asked.set()
        await release.wait()
        return web.Response(body=DATA)

    held = await stored(desk, DATA)
    async with site(stall) as url, running(desk):
        raced = await post(client, DATA, None, locator=url)
        await asked.wait()
        await client.advance(8)
        await reaches(client, held, proven=1)
        assert (await client.send(CAROL, AcceptDeal(raced))).ok
        release.set()
        await says(said, f"freed the data of deal {short(raced)}")
    assert desk.shelf.deals() == [held]
    assert not any("Accept" in line for line in said)


async def test_deals_share_transactions_and_a_bad_one_costs_the_others_nothing(desk, client, said):
    deals = [await stored(desk, DATA, challenges=16) for _ in range(6)]
    await client.advance(8 + 3 * 16)
    due = {deal: (await client.deal(deal)).value for deal in deals}
    closed, damaged, *good = deals
    assert (await client.send(ALICE, CloseDeal(closed))).ok
    desk.shelf.data_path(damaged).write_bytes(bytes(len(DATA)))

    proving = await desk.prove(due)
    assert list(proving.lost) == [damaged]
    assert {deal: result.ok for deal, result in proving.results.items()} == {
        closed: False,
        **dict.fromkeys(good, True),
    }
    assert [len(proving.results[deal].transaction.operation.proofs) for deal in good] == [
        1,
        1,
        2,
        2,
    ]
    assert [(await client.deal(deal)).value.proven for deal in good] == [1] * 4


async def test_data_put_back_within_the_round_is_proven(desk, client, said):
    deal = await stored(desk, DATA)
    desk.shelf.free(deal)
    async with running(desk):
        await client.advance(8)
        await says(said, "sent no proof of round 0", "cannot be read")
        await desk.shelf.keep(deal, terms_for(DATA), pieces_of(DATA))
        await reaches(client, deal, proven=1, collected=1)
    assert sum("sent no proof" in line for line in said) == 1


async def test_a_restart_goes_on_from_its_cursor_and_clears_what_a_crash_left(desk, client, origin):
    async def once(desk):
        async with open_provider(desk, Limits(allow_local=True)) as provider:
            await provider.run(until=0)

    async def record(request, forward):
        asked.append(request.path_qs)
        return web.Response(status=503) if "stream" in request.path else await forward()

    asked = []
    old = await post(client, DATA)
    await once(desk)
    half_fetched, withdrawn = [await post(client, DATA, locator=origin) for _ in range(2)]
    desk.shelf.data_path(half_fetched).parent.mkdir()
    desk.shelf.data_path(half_fetched).with_suffix(".partial").write_bytes(DATA[:99])
    await desk.shelf.keep(withdrawn, terms_for(DATA), pieces_of(DATA))
    assert (await client.send(ALICE, CloseDeal(withdrawn))).ok

    async with proxy(client.url, record) as url, Client(url) as watched:
        await once(replace(desk, client=watched))
    assert (await client.deal(half_fetched)).value.status == "Active"
    assert desk.shelf.deals() == [half_fetched]
    assert not any(old.hex() in path or "from=0&" in path for path in asked)


async def test_one_provider_runs_for_an_account(desk):
    async with running(desk):
        with pytest.raises(InUse):
            async with running(desk):
                pass


async def test_it_outlasts_a_node_that_is_down(tmp_path, said):
    settings = Settings(manual_clock=True)
    first = serve_devnet(tmp_path / "chain", settings)
    url = (await first.__aenter__()).url
    async with Client(url) as client:
        shelf = Shelf(bytes.fromhex((await client.status()).chain), BOB.account)
        desk = Desk(client, BOB, shelf, said.append, said.append)
        deal = await stored(desk, DATA)
        async with running(desk):
            await client.advance(8)
            await reaches(client, deal, collected=1)
            await first.__aexit__(None, None, None)
            await says(said, "cannot reach the node")
            async with serve_devnet(tmp_path / "chain", settings, port=int(url.split(":")[-1])):
                await client.advance(16)
                await reaches(client, deal, proven=2)
                await says(said, "working again")


async def test_a_whole_deal_on_a_real_clock(tmp_path, origin, said):
    async with (
        serve_devnet(tmp_path / "chain", Settings(pulse_ms=125)) as node,
        Client(node.url) as client,
    ):
        shelf = Shelf(bytes.fromhex((await client.status()).chain), BOB.account)
        async with running(Desk(client, BOB, shelf, said.append, said.append)):
            deal = await post(client, DATA, locator=origin, rounds=1, accept_by=10_000)
            await says(said, "freed the data")
        value = (await client.deal(deal)).value
    assert (value.status, value.proven, value.forfeited) == ("Closed", 1, 0)
