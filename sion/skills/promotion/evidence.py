"""A bounty on the ledger, and the settled result that a release gives as its evidence."""

import asyncio
from dataclasses import dataclass

from sion.client import Client, Found, Task
from sion.crypto.hashing import DIGEST_BYTES
from sion.errors import SionError
from sion.ledger.assurance.formulas import references_in
from sion.ledger.claims import ClaimInfo
from sion.ledger.fields import short
from sion.ledger.tasks import RESULT_SCHEMA
from sion.skills.promotion.statements import BountySpec, spec_of
from sion.skills.supply.registry import Published, read_release


class NoEvidence(SionError):
    pass


@dataclass(frozen=True)
class Bounty:
    task: Found[Task]
    spec: BountySpec
    improved: Published


@dataclass(frozen=True)
class Evidence:
    result: ClaimInfo
    bounty: Bounty
    attestations: list[ClaimInfo]
    required: list[ClaimInfo]


async def find_bounty(client: Client, task: bytes | str) -> Bounty:
    found = await client.task(task, proven=True)
    if (spec := await spec_of(client, found.value)) is None:
        raise NoEvidence(f"task {short(found.id)} is no bounty on a skill; see `sion task show`")
    if not (found.value.acceptance.attestations_needed and spec.passes_min > 0):
        raise NoEvidence(f"task {short(found.id)} demands no attestation, or no case")
    if found.value.acceptance.adjudicator is None:
        raise NoEvidence(
            f"task {short(found.id)} names no adjudicator, so nobody can challenge its result"
        )
    return Bounty(found, spec, await read_release(client, spec.release))


async def read_evidence(client: Client, result: bytes, root: bytes) -> Evidence:
    """Raises unless a bounty was paid for this result, and the result is this bundle."""
    info = (await client.claim(result, proven=True)).value
    task, output = info.claim.payload[:DIGEST_BYTES], info.claim.payload[DIGEST_BYTES:]
    if info.claim.schema != RESULT_SCHEMA or len(output) != DIGEST_BYTES:
        raise NoEvidence(
            f"claim {short(result)} is no task's result; give the one that "
            "`sion skill submit` printed"
        )
    if output != root:
        raise NoEvidence(
            f"result {short(result)} is about bundle {short(output)}, and this one is "
            f"{short(root)}; evidence holds only for exactly the files that were verified"
        )
    bounty = await find_bounty(client, task)
    if bounty.task.value.result != result:
        raise NoEvidence(f"bounty {short(task)} was not paid for result {short(result)}")
    beneath = await asyncio.gather(
        *(client.claim(each, proven=True) for each in references_in(info.claim.formula))
    )
    required = bounty.task.value.acceptance.requires
    return Evidence(
        info,
        bounty,
        attestations=[each.value for each in beneath if each.id not in required],
        required=[each.value for each in beneath if each.id in required],
    )


async def live_result(client: Client, result: bytes, root: bytes) -> ClaimInfo:
    info = (await read_evidence(client, result, root)).result
    if info.status != "Active":
        raise NoEvidence(f"result {short(result)} is {info.status.lower()}, so it is no evidence")
    return info
