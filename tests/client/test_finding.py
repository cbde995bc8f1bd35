import pytest
from aiohttp import web

from sion.client import (
    USD,
    BadProof,
    Child,
    Client,
    EnclavePolicy,
    KeyPolicy,
    Listing,
    Offer,
    Resume,
    Revoke,
    SetCard,
    Spawn,
    Suspend,
    size_children,
)
from sion.trust.listings import withdrawal
from sion.trust.simulated import SimulatedPlatform
from tests.actors import ALICE, BOB, proxy
from tests.trust.market import attested, bonded, deliver, done, publish, register, terms_of


async def texts(client, words="reports", **options):
    return sorted(match.offer.text for match in await client.find(words, **options))


async def test_a_proven_agent_leads_on_the_chain_and_among_candidates(client):
    cards = ("summarizes reports", "translates reports", "writes code")
    agents = [await register(client, card, policy=KeyPolicy.DUAL) for card in cards]
    await bonded(client, agents[1].wallet)
    for _ in range(12):
        await deliver(client, agents[1].wallet)
    named = [Offer(a.id, a.wallet.account, card) for a, card in zip(agents, cards, strict=True)]
    for candidates in (None, named * 2):
        matches = await client.find("summarize reports", candidates)
        assert [(m.offer, round(m.score, 6), round(m.fit, 6), m.record.trust) for m in matches] == [
            (named[1], 0.561977, 0.323954, 0.8),
            (named[0], 0.5, 1, 0),
        ]
        assert await client.find("summarize reports", candidates, limit=1) == matches[:1]


async def test_a_listing_is_weighed_by_its_owners_record(client):
    agent = await register(client, backer=BOB)
    await publish(client, BOB, Listing("a", terms_of(agent.id, BOB), "翻译合同和报告"))
    await bonded(client, BOB)
    await deliver(client, BOB)
    (match,) = await client.find("合同")
    assert (match.offer.agent, match.record.trust) == (agent.id, 0.25)


async def test_the_filters_reach_past_the_first_page(client):
    agent, platform = await register(client, "reports"), SimulatedPlatform()
    cheap, dear = terms_of(agent.id, per_1k_output=10), terms_of(agent.id, per_1k_output=USD)
    # Each is longer than the average, so its fit is below the card's, which is capped at 1.
    for listing in (
        Listing("a", dear, "reports at a high price", attested(SimulatedPlatform(), dear)),
        Listing("b", cheap, "reports at very little cost"),
        Listing("c", dear, "reports from a simulated enclave", attested(platform, dear)),
    ):
        await publish(client, ALICE, listing)
    policy = EnclavePolicy(simulated_platform=platform.public_key)
    assert await texts(client, limit=1) == ["reports"]
    assert await texts(client, limit=1, max_per_1k_output=10) == ["reports at very little cost"]
    assert await texts(client, limit=1, enclave=True, policy=policy) == [listing.description]
    assert await texts(client, enclave=True) == []
    assert await texts(client, enclave=True, policy=policy, max_per_1k_output=10) == []


async def test_only_what_is_live_is_offered_and_counted(client):
    stays, brief = (
        await register(client, "reports"),
        await register(client, "brief reports", BOB, 20),
    )
    lead = await register(client, "lead reports")
    (caveats,) = size_children((await client.agent(lead.id)).agent, 0, [USD])
    await done(client, lead.wallet, Spawn(lead.id, (Child(USD, caveats, card="child reports"),)))
    await publish(client, ALICE, Listing("a", terms_of(stays.id), "short reports"), valid_for=10)
    await publish(client, ALICE, Listing("b", terms_of(lead.id), "old reports"))
    await publish(client, ALICE, Listing("b", terms_of(lead.id), "new reports"))
    await publish(client, ALICE, Listing("c", terms_of(stays.id), "withdrawn reports"))
    await done(client, ALICE, *withdrawal(ALICE.account, "c", ALICE.policy))

    async def offered():
        return " ".join(text.split()[0] for text in await texts(client) if text != "reports")

    await client.advance(10)
    assert await offered() == "brief child lead new short"
    await done(client, ALICE, Suspend(lead.id))
    await client.advance(1)
    assert await offered() == "brief"
    await done(client, ALICE, Resume(lead.id))
    await done(client, brief.wallet, SetCard(brief.id, "changed reports"))
    assert await offered() == "changed child lead new"
    await done(client, ALICE, Revoke(lead.id))
    await client.advance(10)
    (alone,) = await client.find("reports and more")
    assert [alone] == await client.find("reports and more", [alone.offer])
    await done(client, stays.wallet, SetCard(stays.id, ""))
    assert await texts(client) == []


async def test_a_node_cannot_pass_off_another_listing(node, client):
    agent = await register(client)
    for name in "ab":
        await publish(client, ALICE, Listing(name, terms_of(agent.id)))

    async def swap(request, forward):
        if not request.path.endswith("/a"):
            return await forward()
        raise web.HTTPFound(node.url + request.path_qs.replace("/a?", "/b?"))

    async with proxy(node.url, swap) as url, Client(url) as reader:
        with pytest.raises(BadProof, match="leaves out"):
            await reader.listing(ALICE.account, "a")
