"""Opening a challenge, and the three ways that it ends."""

from msgspec.structs import replace

from sion.ledger.assurance.formulas import atoms_in
from sion.ledger.bonds import Bond
from sion.ledger.challenges import (
    LAPSE_PULSES,
    Challenge,
    ChallengeClosed,
    ChallengeOpened,
    ChallengeStatus,
    OpenChallenge,
    Rule,
    challenge_id,
)
from sion.ledger.claims import ClaimState
from sion.ledger.events import Event
from sion.ledger.objects import Kind
from sion.ledger.refusals import Refusal, Refused
from sion.ledger.rules.context import Context
from sion.ledger.rules.slashing import slash
from sion.ledger.schedule import EXPIRIES


def open_challenge(context: Context, operation: OpenChallenge) -> list[Event]:
    claim, atom = context.existing(ClaimState, operation.claim), operation.atom
    if context.now > claim.challenge_until:
        raise Refused(Refusal.CHALLENGE_TOO_LATE, operation.claim, claim.challenge_until)
    if claim.adjudicator is None:
        raise Refused(Refusal.NO_ADJUDICATOR, operation.claim)
    identifier = challenge_id(operation.claim, atom, context.sender, operation.evidence)
    if context.load(Challenge, identifier):
        raise Refused(Refusal.DUPLICATE_CHALLENGE, identifier)
    bond = context.load(Bond, atom)
    if bond is None or atom not in atoms_in(claim.formula):
        raise Refused(Refusal.ATOM_NOT_DIRECT, atom)
    if bond.broken:
        raise Refused(Refusal.BOND_BROKEN, atom)
    context.debit(context.sender, operation.deposit)

    lapses_at = context.now + LAPSE_PULSES
    parties = operation.claim, atom, context.sender
    challenge = Challenge(
        *parties, operation.evidence, operation.deposit, claim.adjudicator, lapses_at
    )
    context.put(identifier, challenge)
    context.put(atom, replace(bond, open_challenges=bond.open_challenges + 1))
    context.schedule(EXPIRIES, lapses_at, Kind.CHALLENGE, identifier)
    judge = context.existing(Bond, claim.adjudicator).owner
    return [ChallengeOpened(identifier, *parties, bond.owner, operation.deposit, judge)]


def rule(context: Context, operation: Rule) -> list[Event]:
    challenge = context.existing(Challenge, operation.challenge)
    if challenge.status != "Open" or context.now >= challenge.lapses_at:
        raise Refused(Refusal.CHALLENGE_OVER, operation.challenge)
    adjudicator = context.existing(Bond, challenge.adjudicator)
    if adjudicator.owner != context.sender:
        raise Refused(Refusal.NOT_THE_ADJUDICATOR, adjudicator.owner)
    if adjudicator.broken:
        raise Refused(Refusal.BOND_BROKEN, challenge.adjudicator)
    events = _close(context, operation.challenge, "Upheld" if operation.upheld else "Rejected")
    if operation.upheld and not context.existing(Bond, challenge.atom).broken:
        events += slash(context, challenge)
    return events


def lapse(context: Context, identifier: bytes) -> list[Event]:
    is_open = context.existing(Challenge, identifier).status == "Open"
    return _close(context, identifier, "Lapsed") if is_open else []


def _close(context: Context, identifier: bytes, status: ChallengeStatus) -> list[Event]:
    challenge = context.existing(Challenge, identifier)
    bond = context.existing(Bond, challenge.atom)
    context.put(identifier, replace(challenge, status=status))
    context.put(challenge.atom, replace(bond, open_challenges=bond.open_challenges - 1))
    context.credit(bond.owner if status == "Rejected" else challenge.challenger, challenge.deposit)
    parties = challenge.claim, challenge.atom, challenge.challenger, bond.owner
    return [ChallengeClosed(identifier, *parties, challenge.deposit, status)]
