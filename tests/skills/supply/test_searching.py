import json

from aiohttp import web

from tests.actors import proxy
from tests.skills.folders import write_skill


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
