"""An idle node seals a block when a storage round begins, and for nothing else."""

import asyncio

from sion.client import USD, AcceptDeal, Client, DealTerms, PostDeal, deal_id
from sion.node.devnet import Settings, serve_devnet
from tests.actors import ALICE, BOB


async def accepted_deal(client, rounds):
    terms = DealTerms(bytes(32), 1000, USD, rounds, accept_by=10_000, round_length=8)
    deal = deal_id((await client.send(ALICE, PostDeal(terms, BOB.account))).outcome.digest)
    assert (await client.send(BOB, AcceptDeal(deal))).ok
    return deal


async def test_rounds_open_by_the_real_clock(tmp_path):
    async with serve_devnet(tmp_path, Settings(pulse_ms=100)) as node, Client(node.url) as client:
        deal = await accepted_deal(client, rounds=100)
        async with asyncio.timeout(30):
            async for event in client.follow(0, BOB.account):  # which asks for no block
                if event.kind == "storage.round" and event.data["round"] > 0:
                    break
        height = (await client.status()).height
        assert height <= 2 + (await client.deal(deal)).value.opened


async def test_a_manual_clock_stops_at_each_round(client):
    deal = await accepted_deal(client, rounds=5)
    assert (await client.advance(1000)).pulse == 1000
    assert (await client.deal(deal)).value.opened == 5
    pulses = [(await client.block(height)).header.pulse for height in range(3, 9)]
    assert pulses == [8, 16, 24, 32, 40, 1000]
