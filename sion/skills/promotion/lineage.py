"""A release's way back to its first version, with what stands behind each step, all proven."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from sion.client import Client, NodeError
from sion.client.sentences.phrases import usd
from sion.ledger.assurance.formulas import atoms_in
from sion.ledger.bonds import GENESIS_PREMISES, Bond
from sion.ledger.claims import ClaimInfo
from sion.ledger.fields import readable, short
from sion.ledger.money import format_usd
from sion.skills.promotion.evidence import Evidence, NoEvidence, read_evidence
from sion.skills.promotion.statements import VOUCHER_SCHEMA, Voucher
from sion.skills.supply.backers import read_bond
from sion.skills.supply.registry import Published, read_release
from sion.trust.releases import Audit, BadRelease

STEPS_MAX = 1000

_PREMISES = {premise.id for premise in GENESIS_PREMISES}

T = TypeVar("T")
Namer = Callable[[bytes], str]


@dataclass(frozen=True)
class Word:
    """A claim, and the bond that its issuer has put behind it."""

    did: str
    info: ClaimInfo
    bond: Bond | None
    note: str = ""

    def line(self, name: Namer) -> str:
        return (
            f"{self.did} by {name(self.info.claim.issuer)}{_stake(self.bond)} "
            f"(claim {short(self.info.id)}, {self.info.status})"
        ) + f": {self.note}" * bool(self.note)

    def as_json(self) -> dict[str, Any]:
        return {
            "claim": self.info.id.hex(),
            "issuer": self.info.claim.issuer.hex(),
            "status": self.info.status,
            **_stake_json(self.bond),
        } | ({"note": self.note} if self.note else {})


@dataclass(frozen=True)
class Win:
    evidence: Evidence
    result: Word
    attestations: list[Word]
    required: list[Word]
    adjudicator: Bond

    def lines(self, name: Namer) -> Iterator[str]:
        task, spec = self.evidence.bounty.task, self.evidence.bounty.spec
        yield (
            f"evidence: bounty {short(task.id)} of {usd(task.value.amount)} from "
            f"{name(task.value.poster)} on release {short(spec.release)}, "
            f"paid at Pulse {task.value.closed_at}"
        )
        yield f"  to pass: {spec.demand} (evaluation set {short(spec.evaluation)})"
        for word in (self.result, *self.attestations, *self.required):
            yield f"  {word.line(name)}"
        yield f"  challenges go to {name(self.adjudicator.owner)}{_stake(self.adjudicator)}"

    def as_json(self) -> dict[str, Any]:
        task = self.evidence.bounty.task
        return {
            "task": task.id.hex(),
            "poster": task.value.poster.hex(),
            "amount_usd": format_usd(task.value.amount),
            "paid_at": task.value.closed_at,
            "spec": readable(self.evidence.bounty.spec),
            "result": self.result.as_json(),
            "attestations": [each.as_json() for each in self.attestations],
            "required": [each.as_json() for each in self.required],
            "adjudicator": {"owner": self.adjudicator.owner.hex(), **_stake_json(self.adjudicator)},
        }


@dataclass(frozen=True)
class Step:
    published: Published
    publisher: Word
    audits: list[Word]
    wins: list[Win]
    faults: list[str]
    """Where the release names a claim that is not what it says. The ledger checks no payload."""

    def lines(self, name: Namer) -> Iterator[str]:
        release, info = self.published.release, self.published.info
        yield f"{self.published}: {info.status}"
        yield f"  root {release.root.hex()}, at Pulse {info.state.issued_at}"
        yield from (f"  {word.line(name)}" for word in (self.publisher, *self.audits))
        yield from (f"  {line}" for win in self.wins for line in win.lines(name))
        if not self.wins:
            yield "  evidence: none"
        yield from (f"  caution: {fault}" for fault in self.faults)

    def as_json(self) -> dict[str, Any]:
        release = self.published.release
        return {
            "release": self.published.id.hex(),
            "name": release.name,
            "version": release.version,
            "root": release.root.hex(),
            "status": self.published.info.status,
            "issued_at": self.published.info.state.issued_at,
            "previous": readable(release.previous),
            "publisher": self.publisher.as_json(),
            "audits": [each.as_json() for each in self.audits],
            "evidence": [each.as_json() for each in self.wins],
            "cautions": self.faults,
        }


async def lineage(client: Client, newest: Published) -> AsyncIterator[Step]:
    chain, ending = await _chain(client, newest)
    for at, published in enumerate(chain, 1):
        step = await _step(client, published, chain[at:])
        if at == len(chain):
            step.faults.extend(ending)
        yield step


async def _chain(client: Client, newest: Published) -> tuple[list[Published], list[str]]:
    """With why it ends, unless that is at a first version."""
    chain = [newest]
    ending: list[str] = []
    while identifier := chain[-1].release.previous:
        if len(chain) == STEPS_MAX:
            return chain, [f"more lies before it; go on from release {identifier.hex()}"]
        previous = await _unless_false("previous version", read_release(client, identifier), ending)
        if previous is None:
            break
        if previous.release.name != newest.release.name:
            return chain, [f"its previous version is another skill, {previous}"]
        chain.append(previous)
    return chain, ending


async def _step(client: Client, published: Published, earlier: list[Published]) -> Step:
    release, root = published.release, published.release.root
    faults: list[str] = []
    audits = [await _unless_false("audit", _audit(client, x, root), faults) for x in release.audits]
    wins = [
        await _unless_false("evidence", _win(client, x, root), faults) for x in release.evidence
    ]
    if earlier and earlier[0].publisher != published.publisher:
        faults.append("its previous version is another publisher's, who had no say in that")
    # The same files are published again for a renewal, an audit or a locator.
    parent = next((each.release.root for each in earlier if each.release.root != root), None)
    for win in filter(None, wins):
        task, improved = win.evidence.bounty.task.value, win.evidence.bounty.improved
        if improved.release.root != parent:
            faults.append(f"its bounty was on {improved}, which it does not follow")
        if task.poster == task.worker:
            faults.append("its bounty was won by its poster, who chose the cases and the verifiers")
    publisher = await _word(client, "published", published.info)
    return Step(published, publisher, [*filter(None, audits)], [*filter(None, wins)], faults)


async def _unless_false(what: str, reading: Awaitable[T], faults: list[str]) -> T | None:
    try:
        return await reading
    except (BadRelease, NoEvidence, NodeError) as error:
        if isinstance(error, NodeError) and error.status != 404:
            raise
        faults.append(f"its {what} does not check out: {error}")
        return None


async def _audit(client: Client, identifier: bytes, root: bytes) -> Word:
    info = (await client.claim(identifier, proven=True)).value
    if (audit := Audit.of(info)).root != root:
        raise BadRelease(f"claim {short(identifier)} is about bundle {short(audit.root)}")
    return await _word(client, "audited", info, audit.note)


async def _win(client: Client, result: bytes, root: bytes) -> Win:
    evidence = await read_evidence(client, result, root)

    def role(info: ClaimInfo) -> str:
        is_voucher = info.claim.schema == VOUCHER_SCHEMA
        if is_voucher and Voucher.of(info).evaluation == evidence.bounty.spec.evaluation:
            return "the set vouched for"
        return "a required claim"

    return Win(
        evidence,
        await _word(client, "submitted", evidence.result),
        [await _word(client, "attested", each) for each in evidence.attestations],
        [await _word(client, role(each), each) for each in evidence.required],
        await read_bond(client, evidence.result.claim.adjudicator),
    )


async def _word(client: Client, did: str, info: ClaimInfo, note: str = "") -> Word:
    atoms = (each for each in atoms_in(info.claim.formula) if each not in _PREMISES)
    named = (client.atom(each, proven=True) for each in atoms)
    bonds = (each.value.bond for each in await asyncio.gather(*named))
    return Word(did, info, next(filter(None, bonds), None), note)


def _stake(bond: Bond | None) -> str:
    return f" on a bond of {usd(bond.amount)}" + ", since slashed" * bond.broken if bond else ""


def _stake_json(bond: Bond | None) -> dict[str, Any]:
    return {"bond_usd": bond and format_usd(bond.amount), "bond_broken": bond and bond.broken}
