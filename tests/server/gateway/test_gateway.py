import json
import re

import pytest
from msgspec.structs import replace

from sion.client import KeyPolicy
from sion.ledger.transactions import ChainDomains
from sion.server import messages
from sion.server.gateway import names
from sion.server.gateway import protocol as p
from sion.server.gateway.challenges import CHALLENGE_SECONDS
from tests.agent.rigs import register_helper
from tests.server.gateway.rig import TOKEN


@pytest.fixture
async def rival(helper):
    """Another agent's wallet and id."""
    wallet = helper.wallets.create("rival", KeyPolicy.DUAL)
    return wallet, await register_helper(helper.client, helper.wallets, wallet)


async def test_a_proof_serves_once_and_for_a_minute(gate):
    proof, late, earlier_life = [await gate.proof() for _ in range(3)]
    await gate(p.PROOFS, proof)
    assert "used" in await gate(p.PROOFS, proof, 401)
    gate.now += CHALLENGE_SECONDS
    await gate(p.PROOFS, late, 401)
    await gate.lease()
    await gate(p.PROOFS, proof, 401)
    await gate.start()
    await gate(p.PROOFS, earlier_life, 401)


async def test_only_the_agent_s_signature_of_that_statement_wins(gate, helper, rival):
    proof = await gate.proof()
    other = await gate.proof(profile="other")
    as_transaction = ChainDomains(bytes.fromhex(gate.profile.chain)).single
    for wrong, status, why in (
        (await gate.proof(rival[0]), 401, "do not sign"),
        (await gate.proof(context=as_transaction), 401, "does not hold"),
        (await gate.proof(nonce=other.statement.nonce), 401, "challenge"),
        (await gate.proof(nonce="é"), 401, "challenge"),
        (replace(proof, statement=replace(proof.statement, machine="2" * 64)), 401, "not hold"),
        (replace(proof, signature=b""), 401, "does not hold"),
        (replace(proof, keys=b"\x09"), 400, "key policy"),
        (await gate.proof(agent=bytes(32)), 404, "no such agent"),
        ({"statement": 1}, 400, "JSON object"),
    ):
        assert why in await gate(p.PROOFS, wrong, status)
    assert await gate("/v1/profiles") == {"profiles": []}
    await gate(p.PROOFS, proof)


async def test_a_proof_made_for_another_gateway_is_refused(gate):
    """As when that one fetched this one's challenge, and passed it to its own host."""
    for changes in ({"gateway": "other"}, {"url": "https://other.example"}, {"url": gate.url}):
        assert "--url" in await gate(p.PROOFS, await gate.proof(**changes), 421)
    await gate.start(urls=[])
    for url in (gate.wire_url, "https://other.example", "http://[", ""):
        await gate(p.PROOFS, await gate.proof(url=url), 421)
    for url in (gate.url, gate.url.replace("127.0.0.1", "localhost"), "https://gate/sion"):
        await gate.lease(url=url)


async def test_a_name_stays_with_its_agent_until_it_is_pinned(gate, helper, rival, monkeypatch):
    async def refusal(*who, **what):
        return await gate(p.PROOFS, await gate.proof(*who, **what), 409)

    await gate.lease()
    await gate.start()
    hosted = {"profile": "helper", "agent": helper.agent.hex(), "connected": False}
    assert await gate("/v1/profiles") == {"profiles": [hosted]}
    assert f"--pin helper={rival[1].hex()}" in await refusal(*rival)
    monkeypatch.setattr(names, "AGENT_NAMES_MAX", 1)
    assert "at most 1 names" in await refusal(profile="second")
    monkeypatch.setattr(names, "NAMES_MAX", 1)
    assert "given out" in await refusal(*rival, profile="second")

    await gate.start(pins={"helper": rival[1].hex()}, pinned_only=True)
    assert "another agent's" in await refusal()
    assert "not one that this gateway serves" in await refusal(profile="second")
    await gate.lease(*rival)


async def test_callers_and_hosts_have_tokens_of_their_own(gate, monkeypatch):
    lease, message = await gate.lease(), {"text": "Hello?"}
    for token in ("", lease, TOKEN[:-1], "é"):
        await gate("/v1/profiles/helper/messages", message, 401, token)
        await gate("/v1/profiles", None, 401, token)
    await gate.poll(TOKEN, 401)
    assert "sion agent host" in await gate("/v1/profiles/nobody/messages", message, 404)
    await gate("/v1/profiles/helper/messages", {"txt": "Hello?"}, 400)
    monkeypatch.setattr(messages, "MESSAGE_BYTES_MAX", 100)
    await gate("/v1/profiles/helper/messages", {"text": "x" * 100}, 413)


async def test_its_description_has_patterns_that_json_schema_allows(gate):
    description = await gate("/v1/openapi.json", token="")
    assert p.POLLS in description["paths"]
    assert not re.search(r"\\[AZ]", json.dumps(description["components"]))
    for agent, profile in (("a" * 64 + "\n", "x"), ("a" * 64, "x\n"), ("a" * 64, "\nx")):
        await gate(p.CHALLENGES, p.Wish(agent, profile), 400)
