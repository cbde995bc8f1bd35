"""What a node that joined from a snapshot says of the time before it."""

import shutil
from contextlib import asynccontextmanager
from types import SimpleNamespace

import aiohttp
import pytest

from sion import api
from sion.client import AcceptDeal, IndexClaim, IssueClaim, PostBond, Transfer
from sion.ledger.events import DEALS_TOPIC
from sion.ledger.refusals import Refusal
from sion.node import book_seeds
from sion.skills.bundles import Bundle
from sion.storage.feeds import Feed, open_feeds
from sion.trust.listings import Listing
from sion.trust.releases import index_key
from tests.actors import ALICE, BOB, CAROL, chartered
from tests.node.snapshot_rig import join_from
from tests.node.test_bookkeeper import running
from tests.skills.folders import skill_text
from tests.storage.rigs import post, some_data
from tests.trust import market


@pytest.fixture
def joined(node, tmp_path):
    """Joins, and runs the result as a devnet. `get` and `post` give a status and its JSON."""

    @asynccontextmanager
    async def start():
        folder = tmp_path / "joiner" / "chain"
        if not folder.exists():
            await join_from(node.url, node.engine.chain, folder.parent)
            for name in ("genesis", "validators.seed"):
                shutil.copy(tmp_path / "chain" / name, folder)
        async with running(folder) as client, aiohttp.ClientSession(client.url) as session:

            async def get(path):
                async with session.get(path) as response:
                    return response.status, await response.json()

            async def post(signed):
                envelope = len(signed.envelope).to_bytes(4, "little") + signed.envelope
                headers = {"Content-Type": api.FRAMES}
                async with session.post("/v1/transactions", data=envelope, headers=headers) as sent:
                    return sent.status, await sent.json()

            yield SimpleNamespace(client=client, get=get, post=post)

    return start


async def test_it_proves_what_it_has_and_admits_what_it_lacks(client, joined):
    agent = await chartered(client)
    await client.advance(5)
    old = await client.sign(ALICE, Transfer(BOB.account, 1))
    (old_result,) = await client.submit(old)
    await client.advance(1100)
    recent = await client.sign(agent.wallet, agent.pay())
    unsent = await client.sign(ALICE, Transfer(BOB.account, 1))
    (result,) = await client.submit(recent)
    await client.advance(30)
    first, digest = old_result.outcome.height + 1, old.digests[0].hex()
    assert (await client.status()).history_from_height == 0

    async with joined() as short:
        assert (await short.client.status()).history_from_height == first
        assert await short.client.submit(recent) == [result]
        receipt = (await short.client.light.receipt(recent.digests[0])).value
        assert receipt == (await client.light.receipt(recent.digests[0])).value
        assert (await short.client.light.agent(agent.id)).value == await client.agent(agent.id)

        _, answer = await short.get(f"/v1/transactions/{digest}")
        assert (answer["status"], answer["history_from_pulse"]) == ("unknown", 6)
        for path in (
            f"/v1/receipts/{digest}",
            f"/v1/trust/receipts/{digest}",
            f"/v1/blocks/{first - 1}",
            "/v1/events?from=0",
            f"/v1/events/stream?from={(first << 24) - 1}",
            f"/v1/snapshot/{first}/blocks?from=1",
        ):
            status, answer = await short.get(path)
            assert (status, f"only from block {first} " in answer["error"]) == (503, True), path
        assert (await short.get(f"/v1/blocks/{first - 2}"))[0] == 200  # which is empty
        assert (await short.get("/v1/feed?after=1"))[0] == 404

        _, page = await short.get(f"/v1/events?account={BOB.account.hex()}")
        assert page["history_from"] == first << 24
        assert [each["transaction"] for each in page["events"]] == [recent.digests[0].hex()]

        status, answer = await short.post(old)
        assert (status, list(answer)) == (503, ["error"])
        assert f"{digest} is unknown" in answer["error"]
        _, answer = await short.post(unsent)
        assert answer["outcomes"][0][0]["code"] == Refusal.EXPIRED


async def test_offers_and_releases_are_whole_and_no_record_is_understated(
    client, joined, monkeypatch
):
    monkeypatch.setattr(book_seeds, "OBJECTS_AT_ONCE", 2)
    await market.bonded(client, BOB)
    settled = await market.deliver(client, BOB)
    agent = await market.register(client, "old card")
    listing = Listing("rent", market.terms_of(agent.id), "old listing")
    await market.publish(client, ALICE, listing, valid_for=5000)
    release = market.release_of(Bundle.of({"SKILL.md": skill_text("refunds").encode()}))
    claim = market.claim_of(BOB, release, valid_for=5000)
    indexing = IndexClaim(index_key("refunds"), claim.id)
    await market.done(client, BOB, PostBond("publisher", 1), IssueClaim.of(claim), indexing)
    await client.advance(1001)
    await market.register(client, "new card")
    await market.deliver(client, BOB)

    async with joined() as short:
        await market.falsify(short.client, settled)
    for _ in ("from its store", "again"):
        async with joined() as short:
            matches = await short.client.find("card listing")
            assert {each.offer.text for each in matches} >= {"old card", "new card"}
            assert [each.record.from_pulse for each in matches] == [1, 1, 1]
            assert len((await short.client.releases("refund")).releases) == 1

            status, answer = await short.get(f"/v1/trust/agents/{BOB.account.hex()}")
            assert (status, "from_pulse of 1 or more" in answer["error"]) == (503, True)
            record = await short.client.record(BOB.account, from_pulse=1)
            assert (record.delivered, record.failed) == (1, 2)  # both results rested on the bond


async def test_a_new_provider_finds_the_deals_from_before_it(client, joined, tmp_path):
    terms = {"rounds": 2, "round_length": 10_000, "accept_by": 5000}
    offered, taken = [await post(client, some_data(), **terms) for _ in range(2)]
    await post(client, some_data(), CAROL, **terms)
    assert (await client.send(BOB, AcceptDeal(taken))).ok
    await client.advance(1100)

    def is_bobs(deal):
        return deal.provider == BOB.account

    async with joined() as short:
        with open_feeds(tmp_path / "feeds") as records:
            assert await Feed(short.client, records, DEALS_TOPIC, is_bobs).read() == {offered}
            assert await Feed(short.client, records, BOB.account, is_bobs).read() == {taken}
