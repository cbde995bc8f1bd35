"""Who stands behind a release, and whether an upheld challenge could bring it down."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from msgspec import structs

from sion.client import Client, NodeError
from sion.client.sentences.phrases import Names, counted, usd
from sion.errors import SionError
from sion.ledger.assurance.backing import Backing
from sion.ledger.assurance.decisions import decide
from sion.ledger.assurance.formulas import encode_formula
from sion.ledger.assurance.policies import Policy
from sion.ledger.bonds import Bond
from sion.ledger.claims import ClaimInfo
from sion.ledger.fields import short
from sion.ledger.headers import BadProof
from sion.skills.promotion.evidence import live_result
from sion.skills.supply.registry import Published
from sion.trust.releases import AUDIT_SCHEMA, BadRelease, Release


@dataclass(frozen=True)
class Backer:
    """The publisher, by the release itself, or an auditor."""

    claim: ClaimInfo
    bond: Bond
    adjudicator: Bond

    @property
    def is_auditor(self) -> bool:
        return self.claim.claim.schema == AUDIT_SCHEMA

    @property
    def stands(self) -> bool:
        """Expired or not: the release is falsified only once none stands."""
        return self.claim.status != "Falsified" and (self.is_auditor or not self.bond.broken)

    def __str__(self) -> str:
        return f"audit {short(self.claim.id)}" if self.is_auditor else "the release"

    def fault(self) -> str | None:
        if self.stands and self.bond.broken:
            return f"{self} was made on a broken bond, so nobody can challenge it"
        if self.stands and self.adjudicator.broken:
            return f"the adjudicator of {self} has a broken bond, and cannot rule"
        return None


@dataclass(frozen=True)
class Backed:
    published: Published
    backing: Backing
    backers: list[Backer]
    adjudicator: Bond
    """The release's own, which caps what it can back."""
    faults: list[str]
    """Why it must not be installed, although the decision rule might take it."""

    @property
    def standing(self) -> list[Backer]:
        return [backer for backer in self.backers if backer.stands]

    def most(self, policy: Policy) -> int:
        """The largest value that it can still be installed for."""
        if self.objections(policy) or self.backing.claim.status(self.backing.now) != "Active":
            return 0
        decision, (numerator, denominator) = decide(self.backing, 0, policy), policy.kappa
        caps = (backer.adjudicator.unslashed for backer in self.standing)
        return int(min(decision.effective, decision.reservable, *caps)) * denominator // numerator

    def most_without_evidence(self, policy: Policy) -> int:
        backing, bare = self.backing, structs.replace(self.published.release, evidence=())
        formula = encode_formula(bare.formula(backing.claim.issuer_policy))
        itself = {backing.id: structs.replace(backing.claim, encoded_formula=formula)}
        return replace(self, backing=replace(backing, claims=backing.claims | itself)).most(policy)

    def objections(self, policy: Policy, value: int = 0) -> list[str]:
        """The decision rule weighs only the release's own adjudicator. Yet nobody is paid while one
        audit stands, however small, so each audit's adjudicator is held to the same."""
        found, required = list(self.faults), policy.required(value)
        for backer in self.standing:
            judge, whose = backer.adjudicator, f"the adjudicator of {backer}"
            if policy.adjudicators is not None and judge.id not in policy.adjudicators:
                found.append(f"{whose} is not one of yours")
            elif policy.adjudicators is None and judge.owner == self.published.publisher:
                found.append(f"{whose} is the publisher, who could keep it from ever falling")
            if backer.is_auditor and judge.unslashed < required:
                found.append(
                    f"{whose} has a bond of {usd(judge.unslashed)}, and {usd(required)} is required"
                )
        return found

    def check(self, policy: Policy, value: int) -> None:
        if objections := self.objections(policy, value):
            raise BadRelease(f"{self.published} cannot be installed: {'; '.join(objections)}")

    def cautions(self, policy: Policy, name: Names) -> list[str]:
        found, owners = [], {self.published.publisher, *(x.bond.owner for x in self.backers)}
        for backer in self.backers:
            bond = f"{name(backer.bond.owner)}'s bond {backer.bond.label}"
            if backer.bond.broken:
                found.append(f"{bond} was slashed, for this release or for another claim")
            elif count := backer.bond.open_challenges:
                found.append(f"{bond} has {counted(count, 'open challenge')}")
            if backer.is_auditor and backer.bond.owner == self.published.publisher:
                found.append(f"{backer} is the publisher's own")
            if backer.stands and backer.adjudicator.owner in owners:
                found.append(f"the adjudicator of {backer} publishes or backs it too")
        for judge in {each.adjudicator.id: each.adjudicator for each in self.standing}.values():
            named = f"{name(judge.owner)}:{judge.label}"
            if judge.noticed:
                found.append(f"{named} has given notice to withdraw {usd(judge.noticed)}")
            if policy.adjudicators is None:
                found.append(
                    f"nothing is paid unless {named} upholds a challenge, and those it would judge "
                    f"chose it; if you trust it, say so with --adjudicators {judge.id.hex()}"
                )
        return found


async def read_bond(client: Client, atom: bytes | None) -> Bond:
    if atom is None or (bond := (await client.atom(atom, proven=True)).value.bond) is None:
        raise BadRelease(f"atom {short(atom or b'')} is no bond, so nobody would pay for a lie")
    return bond


async def read_backer(client: Client, claim: ClaimInfo, bond: bytes) -> Backer:
    bonds = read_bond(client, bond), read_bond(client, claim.claim.adjudicator)
    return Backer(claim, *await asyncio.gather(*bonds))


async def read_auditor(client: Client, release: Release, audit: bytes) -> Backer:
    info = (await client.claim(audit, proven=True)).value
    return await read_backer(client, info, release.audit(info).bond)


async def read_backed(client: Client, published: Published) -> Backed:
    release, backers, beneath = published.release, [], []
    faults: list[str] = []
    if release.bond:
        with _noting(faults):
            backers.append(await read_backer(client, published.info, release.bond))
    for audit in release.audits:
        with _noting(faults):
            backers.append(await read_auditor(client, release, audit))
    for result in release.evidence:
        with _noting(faults):
            beneath.append(await live_result(client, result, release.root))
    faults += filter(None, (backer.fault() for backer in backers))
    faults += [
        f"it outlasts claim {short(info.id)}, which can be challenged only until Pulse "
        f"{info.state.challenge_until}, so it might never be falsified"
        for info in (*(each.claim for each in backers if each.stands), *beneath)
        if info.state.challenge_until < published.info.state.challenge_until
    ]
    backing = (await client.backing(published.id, proven=True)).value
    adjudicator = await read_bond(client, published.info.claim.adjudicator)
    return Backed(published, backing, backers, adjudicator, faults)


@contextmanager
def _noting(faults: list[str]) -> Iterator[None]:
    """What the publisher got wrong, which includes naming what does not exist."""
    try:
        yield
    except SionError as error:
        if isinstance(error, BadProof) or (isinstance(error, NodeError) and error.status != 404):
            raise
        faults.append(str(error))
