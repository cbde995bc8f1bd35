"""What follows when a challenge is upheld. The work is in proportion to what rests on the bond."""

from heapq import heappop, heappush

from msgspec.structs import replace

from sion.ledger.assurance.formulas import Atom, Reference, holds, nodes
from sion.ledger.bonds import Bond, BondSlashed
from sion.ledger.challenges import Challenge
from sion.ledger.claims import ClaimFalsified, ClaimState
from sion.ledger.events import Event
from sion.ledger.objects import Kind
from sion.ledger.reservations import Compensated, Degraded, Reservation
from sion.ledger.rules.context import Context
from sion.ledger.rules.reservations import free_hold, pay_out_excess


def slash(context: Context, challenge: Challenge) -> list[Event]:
    atom, bond = challenge.atom, context.existing(Bond, challenge.atom)
    context.put(atom, replace(bond, slashed=bond.amount, pool=bond.unslashed, broken=True))
    fallen = _falsify(context, atom, challenge.claim)
    events: list[Event] = [BondSlashed(atom, bond.owner, bond.label, bond.unslashed), *fallen]

    earlier_pools = set()
    for identifier, reservation in _live_on(context, [event.claim for event in fallen]):
        events.append(_compensate(context, identifier, reservation))
        earlier_pools |= {hold.atom for hold in reservation.holds} - {atom}
    for identifier, reservation in _live_on(context, [atom]):
        if reservation.status == "Active":
            context.put(identifier, replace(reservation, status="Degraded"))
            events.append(Degraded(identifier, reservation.claim, reservation.consumer))

    events += pay_out_excess(context, atom, challenge.challenger)
    for earlier in sorted(earlier_pools):
        events += pay_out_excess(context, earlier)
    return events


def _falsify(context: Context, atom: bytes, challenged: bytes) -> list[ClaimFalsified]:
    """In the order of issue, so each claim is judged once, after all that it refers to."""
    waiting: list[tuple[int, bytes]] = []
    seen: set[bytes] = set()

    def examine(identifiers: list[bytes]) -> None:
        for identifier in set(identifiers) - seen:
            seen.add(identifier)
            heappush(waiting, (context.existing(ClaimState, identifier).serial, identifier))

    def stands(leaf: Atom | Reference) -> bool:
        if isinstance(leaf, Reference):
            return context.existing(ClaimState, leaf.id).falsified_at is None
        bond = context.load(Bond, leaf.id)
        return bond is None or not bond.broken

    # The challenged claim is examined even if the ruling outlasted its challenge period.
    examine([challenged, *context.linked(Kind.DEPENDENT, atom)])
    fallen = []
    while waiting:
        _, identifier = heappop(waiting)
        claim = context.existing(ClaimState, identifier)
        if claim.falsified_at is None and not holds(claim.formula, stands):
            leaves = (node for node in nodes(claim.formula) if isinstance(node, Atom | Reference))
            causes = tuple(dict.fromkeys(leaf.id for leaf in leaves if not stands(leaf)))
            context.put(identifier, replace(claim, falsified_at=context.now, causes=causes))
            fallen.append(ClaimFalsified(identifier, claim.issuer, causes))
        # Also above a claim that stands, since one issued on a broken bond is false already.
        examine(context.linked(Kind.DEPENDENT, identifier))
    return fallen


def _live_on(context: Context, beneath: list[bytes]) -> list[tuple[bytes, Reservation]]:
    identifiers = sorted({each for key in beneath for each in context.linked(Kind.RELIANCE, key)})
    reservations = ((each, context.existing(Reservation, each)) for each in identifiers)
    return [(each, reservation) for each, reservation in reservations if reservation.live]


def _compensate(context: Context, identifier: bytes, reservation: Reservation) -> Compensated:
    paid = 0
    for hold in reservation.holds:  # only a broken bond has a pool
        paid += free_hold(context, hold, min(hold.owed, reservation.value - paid))
    to = context.backer_of(reservation.consumer) or reservation.consumer
    context.credit(to, paid)
    context.put(identifier, replace(reservation, status="Compensated", compensation=paid))
    return Compensated(identifier, reservation.claim, reservation.consumer, to, paid)
