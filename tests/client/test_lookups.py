"""Look-ups against an honest node, and against a proxy that lies."""

import base64
import json

import pytest
from aiohttp import web
from msgspec.structs import replace

from sion.client import (
    USD,
    Atom,
    BadProof,
    Bond,
    Claim,
    Client,
    DealTerms,
    IssueClaim,
    NodeError,
    PostBond,
    PostDeal,
    Reference,
    bond_atom,
    deal_id,
)
from sion.ledger.objects import Kind
from tests.actors import ALICE, BOB, CAROL, proxy

BOND = bond_atom(BOB.account, "reports")
BENEATH = Claim(BOB.account, "note/v1", "beneath", b"", Atom(BOND), 5)
ABOVE = Claim(ALICE.account, "note/v1", "above", b"", Reference(BENEATH.id), 100)


@pytest.fixture
async def issued(client):
    assert (await client.send(BOB, PostBond("reports", 50 * USD))).ok
    assert (await client.send(BOB, IssueClaim.of(BENEATH))).ok
    assert (await client.send(ALICE, IssueClaim.of(ABOVE))).ok


@pytest.mark.parametrize("proven", [False, True])
async def test_a_decision_follows_references_until_they_expire(client, issued, proven):
    found = await client.decide(ABOVE.id, 25 * USD, proven=proven)
    assert (found.value.accept, found.trust is not None) == (True, proven)
    await client.advance(6)
    assert (await client.decide(ABOVE.id, 1, proven=proven)).value.effective == 0


async def test_an_ambiguous_prefix_names_two_of_its_matches(client):
    by_prefix = {}
    for number in range(10_000):
        claim = replace(BENEATH, subject=str(number), formula=True)
        if first := by_prefix.get(claim.id[:2]):
            break
        by_prefix[claim.id[:2]] = claim
    await client.submit(await client.sign(BOB, IssueClaim.of(first), IssueClaim.of(claim)))
    with pytest.raises(NodeError, match="more than one claim starts with") as refused:
        await client.claim(claim.id[:2].hex())
    assert first.id.hex() in str(refused.value)
    assert (await client.claim(claim.id[:8].hex())).value.claim == claim


async def test_deals_are_listed_across_pages(client, monkeypatch):
    monkeypatch.setattr("sion.api.EVENTS_PAGE_MAX", 2)
    postings = [
        PostDeal(DealTerms(bytes(32), 1, USD, 1, accept_by=number), provider.account)
        for number, provider in enumerate([BOB, CAROL] * 3, 1)
    ]
    results = await client.submit(await client.sign(ALICE, *postings))
    deals = [deal_id(result.outcome.digest) for result in results]
    await client.advance(3)
    assert [each.id async for each in client.deals()] == sorted(deals)
    assert {each.id async for each in client.deals(CAROL.account)} == set(deals[1::2])
    assert {each.id async for each in client.deals(only_open=True)} == set(deals[2:])


def inflate_the_bond(answer):
    proof = answer["proof"]["objects"][Kind.BOND.key(BOND).hex()]
    richer = Bond(BOB.account, "reports", amount=5000 * USD).encode()
    proof["leaf"] = base64.b64encode(base64.b64decode(proof["leaf"])[:66] + richer).decode()


def hide_the_reference(answer):
    del answer["proof"]["objects"][Kind.CLAIM.key(BENEATH.id).hex()]


def answer_for_another_claim(answer):
    answer["id"] = BENEATH.id.hex()


@pytest.mark.parametrize("lie", [inflate_the_bond, hide_the_reference, answer_for_another_claim])
async def test_a_node_cannot_sway_a_proven_decision(node, issued, lie):
    async def interfere(request, forward):
        response = await forward()
        if not request.path.endswith("/decision"):
            return response
        answer = json.loads(response.body)
        lie(answer)
        return web.json_response(answer)

    async with proxy(node.url, interfere) as url, Client(url) as deceived:
        with pytest.raises(BadProof):
            await deceived.decide(ABOVE.id, USD, proven=True)
