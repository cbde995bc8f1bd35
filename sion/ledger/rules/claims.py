"""Issuing a claim, and pointing a name at it."""

from msgspec.structs import replace

from sion.ledger.assurance.backing import active_beneath
from sion.ledger.assurance.formulas import atoms_in, encode_formula, nodes, references_in
from sion.ledger.bonds import Bond
from sion.ledger.claims import (
    CLAIM,
    NODES_BENEATH_MAX,
    REFERENCE_CHAIN_MAX,
    Claim,
    ClaimIndexed,
    ClaimIssued,
    ClaimState,
    IndexClaim,
    IndexEntry,
    IssueClaim,
    index_id,
)
from sion.ledger.events import Event
from sion.ledger.objects import Kind
from sion.ledger.refusals import Refusal, Refused
from sion.ledger.rules.bonds import adjudicator_bond
from sion.ledger.rules.context import Context


def issue(context: Context, operation: IssueClaim) -> list[Event]:
    claim = Claim.decode(context.sender, operation.body)
    identifier = CLAIM.digest(context.sender + operation.body)
    if claim.schema.startswith("receipt."):
        raise Refused(Refusal.RESERVED_SCHEMA)
    bonds = _own_bonds(context, atoms_in(claim.formula))
    if claim.adjudicator and adjudicator_bond(context, claim.adjudicator).owner == context.sender:
        raise Refused(Refusal.OWN_ADJUDICATOR, claim.adjudicator)
    references = references_in(claim.formula)
    chain_length = _chain_length(context, references)
    if context.load(ClaimState, identifier):
        raise Refused(Refusal.DUPLICATE_CLAIM, identifier)

    valid_until = context.now + claim.valid_for
    until = valid_until + claim.challenge_period
    state = ClaimState(
        issuer=context.sender,
        issuer_policy=context.policy,
        serial=context.next_serial(),
        encoded_formula=encode_formula(claim.formula),
        chain_length=chain_length,
        adjudicator=claim.adjudicator,
        detection_permille=claim.detection_permille,
        issued_at=context.now,
        valid_until=valid_until,
        challenge_until=until,
    )
    context.put(identifier, state)
    context.put_bytes(Kind.CLAIM_BODY, identifier, operation.body)
    for atom, bond in bonds.items():
        context.put(atom, replace(bond, locked_until=max(until, bond.locked_until or 0)))
    # Only what can fall needs to know its dependents, and an atom without a bond cannot.
    for beneath in (*bonds, *references):
        context.link(Kind.DEPENDENT, beneath, identifier, until)
    return [ClaimIssued(identifier, context.sender, claim.schema)]


def index(context: Context, operation: IndexClaim) -> list[Event]:
    claim = active_claim(context, operation.claim)
    if claim.issuer != context.sender:
        raise Refused(Refusal.NOT_THE_ISSUER, operation.claim)
    identifier = index_id(context.sender, operation.key)
    entry = context.load(IndexEntry, identifier)
    if entry and context.existing(ClaimState, entry.claim).serial >= claim.serial:
        raise Refused(Refusal.INDEX_NOT_LATER, entry.claim)
    context.put(identifier, IndexEntry(context.sender, operation.key, operation.claim))
    return [ClaimIndexed(operation.claim, context.sender, operation.key)]


def active_claim(context: Context, identifier: bytes) -> ClaimState:
    claim = context.existing(ClaimState, identifier)
    if refused := claim.inactivity(identifier, context.now):
        raise refused
    return claim


def _own_bonds(context: Context, atoms: list[bytes]) -> dict[bytes, Bond]:
    bonds = {}
    for atom in atoms:
        assumption = context.atom(atom)
        if assumption is None:
            raise Refused(Refusal.UNKNOWN_ATOM, atom)
        if assumption.bond:
            if assumption.bond.owner != context.sender:
                raise Refused(Refusal.FOREIGN_BOND, atom)
            bonds[atom] = assumption.bond
    return bonds


def _chain_length(context: Context, references: list[bytes]) -> int:
    length = max((active_claim(context, each).chain_length + 1 for each in references), default=0)
    if length > REFERENCE_CHAIN_MAX:
        raise Refused(Refusal.REFERENCES_TOO_DEEP, REFERENCE_CHAIN_MAX)
    size = 0
    for _, beneath in active_beneath(context, references, context.now):
        size += sum(1 for _ in nodes(beneath.formula))
        if size > NODES_BENEATH_MAX:
            raise Refused(Refusal.RESTS_ON_TOO_MUCH, NODES_BENEATH_MAX)
    return length
