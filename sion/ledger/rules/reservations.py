"""Relying on a claim: reserving its backing, and letting go of it."""

from msgspec.structs import replace

from sion.ledger.assurance.backing import load_backing
from sion.ledger.assurance.capacity import allocate
from sion.ledger.assurance.decisions import decide
from sion.ledger.bonds import Bond, PoolPaidOut
from sion.ledger.events import Event
from sion.ledger.objects import TREASURY, Kind
from sion.ledger.refusals import Refusal, Refused
from sion.ledger.reservations import (
    Accept,
    Hold,
    Release,
    Released,
    Reservation,
    Reserved,
    reservation_id,
)
from sion.ledger.rules.context import Context
from sion.ledger.schedule import EXPIRIES


def accept(context: Context, operation: Accept) -> list[Event]:
    context.check_ahead(operation.until)
    return [reserve(context, context.sender, operation)]


def reserve(context: Context, consumer: bytes, terms: Accept) -> Reserved:
    backing, policy = load_backing(context, terms.claim, context.now), terms.policy
    if backing is None:
        raise Refused(Refusal.UNKNOWN_CLAIM, terms.claim)
    identifier = reservation_id(terms.claim, consumer, terms.nonce)
    if context.load(Reservation, identifier):
        raise Refused(Refusal.DUPLICATE_RESERVATION, identifier)
    decision = decide(backing, terms.value, policy)
    if decision.refusals:
        raise decision.refusals[0]

    allocation = allocate(backing, policy, decision.required)
    # Past that Pulse a bond could leave unchallenged, so the reservation would protect nobody.
    until = min(terms.until, allocation.challenge_until)
    # A bond that stands in several places can hold more than the reservation could ever claim.
    holds = tuple(
        Hold(atom, held, min(policy.covered(held), terms.value))
        for atom, held in allocation.holds.items()
    )
    context.put(identifier, Reservation(terms.claim, consumer, terms.value, until, holds))
    for hold in holds:
        bond = context.existing(Bond, hold.atom)
        held = replace(bond, reserved=bond.reserved + hold.amount, owed=bond.owed + hold.owed)
        context.put(hold.atom, held)
    for beneath in (terms.claim, *allocation.holds):
        context.link(Kind.RELIANCE, beneath, identifier, until)
    context.schedule(EXPIRIES, until + 1, Kind.RESERVATION, identifier)
    # Parts of a conjunction each hold the whole amount, so the holds can add up to more.
    reserved = min(decision.required, sum(allocation.holds.values()))
    return Reserved(identifier, terms.claim, consumer, terms.value, reserved, until)


def release(context: Context, operation: Release) -> list[Event]:
    reservation = context.existing(Reservation, operation.reservation)
    if reservation.consumer != context.sender:
        raise Refused(Refusal.NOT_THE_CONSUMER, reservation.consumer)
    if not reservation.live:
        raise Refused(Refusal.RESERVATION_OVER, operation.reservation)
    return end(context, operation.reservation)


def end(context: Context, identifier: bytes) -> list[Event]:
    """Releases a reservation, unless it has ended already."""
    reservation = context.existing(Reservation, identifier)
    if not reservation.live:
        return []
    context.put(identifier, replace(reservation, status="Released"))
    events: list[Event] = [Released(identifier, reservation.claim, reservation.consumer)]
    for hold in reservation.holds:
        free_hold(context, hold)
        events += pay_out_excess(context, hold.atom)
    return events


def free_hold(context: Context, hold: Hold, claimed: int = 0) -> int:
    """Returns how much of `claimed` the bond's pool could pay."""
    bond = context.existing(Bond, hold.atom)
    paid = min(claimed, bond.pool)
    freed = replace(
        bond,
        reserved=bond.reserved - hold.amount,
        owed=bond.owed - hold.owed,
        pool=bond.pool - paid,
    )
    context.put(hold.atom, freed)
    return paid


def pay_out_excess(context: Context, atom: bytes, challenger: bytes | None = None) -> list[Event]:
    """Leaves in a pool only what live reservations could still claim."""
    bond = context.existing(Bond, atom)
    excess = bond.pool - bond.owed
    if excess <= 0:
        return []
    context.put(atom, replace(bond, pool=bond.owed))
    reward = excess // 2 if challenger else 0
    if challenger:
        context.credit(challenger, reward)
    context.credit(TREASURY, excess - reward)
    return [PoolPaidOut(atom, challenger, reward, excess - reward)]
