"""Reads what a healed and idle cluster ends with, and stops it."""

import asyncio

from sion import api
from sion.client.answers import result_of
from sion.client.errors import NodeUnreachable
from sion.ledger.headers import Header
from sion.ledger.transactions import ChainDomains
from sion.ops.workload import BUDGET
from tests.node.cluster.faults.cluster import VALIDATORS, Stuck, sion, until
from tests.node.cluster.faults.record import Block, Ending
from tests.node.cluster.faults.schedule import HISTORIAN

_IDLE_SECONDS = 1
_PAGE = 1000


async def read_ending(cluster, traffic):
    await cluster.until_ready()
    async with traffic.client(HISTORIAN) as client:
        spent = {each.agent: await _spent(client, each.agent) for each in traffic.payers}
    blocks = []
    while (height := await _common_height(cluster)) >= len(blocks):
        blocks += [await _block(cluster, each) for each in range(len(blocks), height + 1)]
        await asyncio.sleep(_IDLE_SECONDS)
    pages = [await _insist(cluster, x, "/v1/evidence", api.EvidencePage) for x in VALIDATORS]
    await cluster.stop_validators()
    for index in VALIDATORS:
        if (ending := cluster.validators.ending(index)) != "it was stopped":
            raise Stuck(f"validator {index} did not stop in order: {ending}")
    heads = [await _checked_head(cluster, each) for each in VALIDATORS]
    evidence = [len(page.evidence) for page in pages]
    return Ending(blocks, spent, heads, evidence, list(map(cluster.log, VALIDATORS)))


async def _spent(client, agent):
    async def prove():
        try:
            return await client.light.agent(agent)
        except NodeUnreachable:
            return None

    proven = await until(prove, "a proof of an agent's budget")
    return BUDGET - proven.value.agent.allotment.remaining, proven.trust.header.height


async def _insist(cluster, index, path, kind, query=None):
    return await until(
        lambda: cluster.ask(index, path, kind, query, seconds=30), f"{path} of validator {index}"
    )


async def _common_height(cluster):
    async def agreed():
        heights = {(await _insist(cluster, x, "/v1/health", api.Health)).height for x in VALIDATORS}
        return len(heights) == 1 and heights

    (height,) = await until(agreed, "all four to reach one height")
    return height


async def _block(cluster, height):
    domains, results = ChainDomains(cluster.genesis.chain_id), []
    while True:
        query = {"from": len(results), "limit": _PAGE}
        page = await _insist(cluster, HISTORIAN, f"/v1/blocks/{height}", api.BlockAnswer, query)
        for each in page.transactions:
            results.append(result_of(each, bytes.fromhex(each.outcome.digest), domains))
        if len(results) >= page.header.transactions or not page.transactions:
            return Block(_header(page.header), results)


def _header(view):
    values = (getattr(view, name) for name in Header.__struct_fields__)
    return Header(*(bytes.fromhex(each) if isinstance(each, str) else each for each in values))


async def _checked_head(cluster, index):
    replay = ["--replay"] * (index == HISTORIAN)
    checked = await sion("node", "check", cluster.node_folder(index).path, *replay)
    return checked["height"], checked["header"], checked["state_root"]
