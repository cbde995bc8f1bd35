import json

from aiohttp import web

from sion.client import Claim, IndexClaim, IssueClaim
from sion.ledger.tasks import RESULT_SCHEMA
from sion.skills.bundles import Bundle
from tests.actors import BOB, proxy
from tests.skills.folders import write_skill
from tests.trust.market import claim_of, done, release_of


async def test_hits_come_with_their_backing_and_not_on_the_nodes_word(market, sion, node, tmp_path):
    async def lie(request, forward):
        response = await forward()
        if request.path != "/v1/trust/releases":
            return response
        page = json.loads(response.body)
        (hit,) = page["releases"]
        page["releases"] = [hit | {"description": "Free money."}, hit | {"id": audit}]
        return web.json_response(page)

    audit, release = await market.audit(), await market.publish()
    other = write_skill(tmp_path, "sales-reports", description="Sums up sales by the week.")
    await sion(f"skill publish bob {other} --version 1 --adjudicator carol")
    wanted = [f"release {release}  bob/reports 1; can back 200 USD", "  Refunds an order."]
    first = await sion("skill search reports --limit 1")
    assert (first.lines, "--skip 1" in first.err) == (wanted, True)
    rest = json.loads((await sion("skill search reports --skip 1 --json")).out)
    assert [each["name"] for each in rest] == ["sales-reports"]
    assert (await sion("skill search poetry")).lines == ["no release fits those words"]
    async with proxy(node.url, lie) as url:
        assert (await sion(f"skill search refunding --node {url}")).lines == wanted


async def test_a_release_whose_evidence_leads_nowhere_spoils_no_search(market, sion, client):
    bundle = Bundle.read(market.folder)
    result = Claim(BOB.account, RESULT_SCHEMA, "", bytes(32) + bundle.root, True, 1000)
    claim = claim_of(BOB, release_of(bundle, description="Sums\x1b[2J.", evidence=(result.id,)))
    issues = IssueClaim.of(result), IssueClaim.of(claim)
    await done(client, BOB, *issues, IndexClaim("skill:reports", claim.id))
    assert (await sion("skill search reports")).lines == [
        f"release {claim.id.hex()}  bob/reports 1; cannot be installed",
        "  Sums\\u001b[2J.",
    ]
