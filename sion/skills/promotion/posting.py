"""Vouching for an evaluation set, and posting a bounty on it."""

import os
from collections.abc import Sequence

from sion.client import Acceptance, Atom, Claim, Client, Wallet, all_of, decide, signature_formula
from sion.client.sentences.phrases import usd
from sion.client.tasks import staked_bond
from sion.errors import SionError
from sion.ledger.claims import VALID_FOR_MAX, ClaimInfo
from sion.ledger.fields import short
from sion.skills.bundles import Bundle
from sion.skills.evaluation.sets import EvalSet
from sion.skills.promotion.statements import (
    SPEC_SCHEMA,
    VOUCHER_SCHEMA,
    BountySpec,
    Voucher,
    scripts_root,
)
from sion.skills.supply.registry import Published

DEADLINE_PULSES = 60_000


async def draft_voucher(
    client: Client,
    issuer: Wallet,
    evals: EvalSet,
    bond: str,
    adjudicator: bytes | None,
    valid_for: int,
) -> Claim:
    policy = (await client.signer(issuer)).keys.public.policy
    formula = all_of(signature_formula(policy), Atom((await staked_bond(client, issuer, bond)).id))
    # A claim's id is its content's hash, and a set may be vouched for again.
    subject = f"evaluation set {short(evals.digest)} is a fair test ({os.urandom(6).hex()})"
    payload = Voucher(evals.digest, evals.skill).encode()
    return Claim(
        issuer.account,
        VOUCHER_SCHEMA,
        subject,
        payload,
        formula,
        valid_for,
        adjudicator=adjudicator,
    )


def spec_for(
    published: Published, bundle: Bundle, evals: EvalSet, to_pass: Sequence[str]
) -> BountySpec:
    """`to_pass` is the ids of cases, or how many must pass. Without any, all must."""
    if published.info.status == "Falsified":
        raise SionError(f"{published} was proven false; post the bounty on a sound release")
    evals.check_is_for(published.release.name)
    ids = tuple(case.id for case in evals.cases)
    unknown = [each for each in to_pass if each not in ids]
    cases = ids if unknown or not to_pass else tuple(each for each in ids if each in to_pass)
    passes_min = len(cases)
    if unknown:
        if len(to_pass) > 1 or unknown[0] not in map(str, range(1, len(ids) + 1)):
            raise SionError(
                f"the set has no case {unknown[0][:80]!a}; give --pass the ids of cases, "
                f"or a number of them from 1 to {len(ids)}"
            )
        passes_min = int(unknown[0])
    return BountySpec(
        release=published.id,
        evaluation=evals.digest,
        cases=cases,
        passes_min=passes_min,
        scripts=scripts_root(bundle),
    )


async def draft_spec(client: Client, poster: Wallet, spec: BountySpec) -> Claim:
    """It backs nothing, and is only read, which its expiry does not end."""
    formula = signature_formula((await client.signer(poster)).keys.public.policy)
    subject = f"a bounty on release {short(spec.release)}"
    return Claim(
        poster.account, SPEC_SCHEMA, subject, spec.encode(), formula, 1, detection_permille=0
    )


def reliance_for(
    required: Sequence[ClaimInfo], evals: EvalSet, now: int, deadline: int, wanted: int | None
) -> int:
    """By default the longest, since a release lasts no longer than its evidence.

    The ledger would take a bounty whose required claims end too soon for any result to settle.
    """
    if deadline == now or wanted == 0:
        raise SionError("--deadline and --reliance are at least 1 Pulse each")
    room = now + VALID_FOR_MAX - deadline
    if room < (wanted or 1):
        raise SionError(f"--deadline and --reliance are at most {VALID_FOR_MAX} Pulses together")
    for each in required:
        if each.claim.schema == VOUCHER_SCHEMA and Voucher.of(each).evaluation != evals.digest:
            raise SionError(f"claim {short(each.id)} vouches for another set than --evals")
        if inactive := each.state.inactivity(each.id, now):
            raise SionError(f"no result could settle: {inactive}")
        room = min(room, each.state.valid_until - deadline)
        if room < (wanted or 1):
            raise SionError(
                f"claim {short(each.id)} ends at Pulse {each.state.valid_until}, too soon for a "
                "result to rest on it; give a shorter --deadline or --reliance"
            )
    return wanted or room


async def check_required_backing(client: Client, acceptance: Acceptance, amount: int) -> None:
    """Each required claim carries the whole amount, so the weakest decides."""
    for claim in acceptance.requires:
        decision = decide((await client.backing(claim)).value, 0, acceptance.policy)
        backing = min(decision.coc.low * acceptance.detection_permille / 1000, decision.reservable)
        if backing < (needed := acceptance.policy.required(amount)):
            raise SionError(
                f"no result could settle, since claim {short(claim)} can back "
                f"{usd(int(backing))}, and {usd(needed)} is required; "
                "have its bond raised, or lower --amount"
            )
