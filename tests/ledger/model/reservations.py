"""Relying on a claim."""

from sion.ledger.refusals import Refusal
from sion.ledger.reservations import Accept, Release
from tests.ledger.model import claims
from tests.ledger.model.algebra import Appraisal
from tests.ledger.model.ids import TREASURY, digest
from tests.ledger.model.records import Reservation
from tests.ledger.model.world import Call, World, require


def accept(world: World, call: Call, operation: Accept) -> None:
    require(operation.until > world.now, Refusal.DEADLINE_NOT_AHEAD)
    identifier, reservation = plan(world, call.sender, operation)
    world.reservations[identifier] = reservation


def plan(world: World, consumer: bytes, terms: Accept) -> tuple[bytes, Reservation]:
    identifier = digest("reservation", terms.claim, consumer, terms.nonce)
    require(identifier not in world.reservations, Refusal.DUPLICATE_RESERVATION)
    appraisal = Appraisal(world, claims.active(world, terms.claim), terms.policy)
    required = appraisal.required(terms.value)
    require(appraisal.effective() >= required, Refusal.COST_TOO_LOW)
    require(appraisal.capacity(appraisal.unfolded) >= required, Refusal.BACKING_TOO_LOW)
    holds, challenge_until = appraisal.allocate(required)
    until, kappa = min(terms.until, challenge_until), terms.policy.kappa
    return identifier, Reservation(terms.claim, consumer, terms.value, kappa, until, holds)


def release(world: World, call: Call, operation: Release) -> None:
    reservation = world.reservations.get(operation.reservation)
    require(reservation, Refusal.UNKNOWN_RESERVATION)
    require(reservation.consumer == call.sender, Refusal.NOT_THE_CONSUMER)
    require(reservation.live, Refusal.RESERVATION_OVER)
    reservation.status = "Released"
    drain_pools(world)


def expire(world: World) -> None:
    for reservation in world.live_reservations():
        if world.now > reservation.until:
            reservation.status = "Released"
    drain_pools(world)


def drain_pools(world: World) -> None:
    for atom, bond in world.bonds.items():
        if bond.pool:
            kept = world.claimable(atom)
            world.give(TREASURY, bond.pool - kept)
            bond.pool = kept
