"""Challenges, rulings and slashing."""

from sion.ledger.assurance.formulas import Atom, Reference
from sion.ledger.challenges import OpenChallenge, Rule
from sion.ledger.refusals import Refusal
from tests.ledger.model import claims
from tests.ledger.model.algebra import holds, named
from tests.ledger.model.ids import digest
from tests.ledger.model.records import Challenge, Issued
from tests.ledger.model.reservations import drain_pools
from tests.ledger.model.world import Call, World, require


def open_challenge(world: World, call: Call, operation: OpenChallenge) -> None:
    issued, atom = claims.known(world, operation.claim), operation.atom
    require(world.now <= issued.challenge_until, Refusal.CHALLENGE_TOO_LATE)
    require(issued.claim.adjudicator, Refusal.NO_ADJUDICATOR)
    parts = issued.id, atom, call.sender, operation.evidence
    identifier = digest("challenge", *parts)
    require(identifier not in world.challenges, Refusal.DUPLICATE_CHALLENGE)
    require(atom in world.bonds and atom in issued.atoms, Refusal.ATOM_NOT_DIRECT)
    require(not world.bonds[atom].broken, Refusal.BOND_BROKEN)
    world.take(call.sender, operation.deposit)
    world.challenges[identifier] = Challenge(*parts, operation.deposit, world.now + 100_000)


def rule(world: World, call: Call, operation: Rule) -> None:
    challenge = world.challenges.get(operation.challenge)
    require(challenge, Refusal.UNKNOWN_CHALLENGE)
    require(challenge.status == "Open", Refusal.CHALLENGE_OVER)
    adjudicator = world.bonds[world.claims[challenge.claim].claim.adjudicator]
    require(adjudicator.owner == call.sender, Refusal.NOT_THE_ADJUDICATOR)
    require(not adjudicator.broken, Refusal.BOND_BROKEN)

    bond = world.bonds[challenge.atom]
    challenge.status = "Upheld" if operation.upheld else "Rejected"
    world.give(challenge.challenger if operation.upheld else bond.owner, challenge.deposit)
    if operation.upheld and not bond.broken:
        bond.pool, bond.broken = bond.unslashed, True
        falsify(world, challenge)
        compensate(world, challenge.atom)
        reward = (bond.pool - world.claimable(challenge.atom)) // 2
        bond.pool -= reward
        world.give(challenge.challenger, reward)
        drain_pools(world)


def lapse(world: World) -> None:
    for challenge in world.challenges.values():
        if challenge.status == "Open" and world.now >= challenge.lapses_at:
            challenge.status = "Lapsed"
            world.give(challenge.challenger, challenge.deposit)


def falsify(world: World, challenge: Challenge) -> None:
    def open_to_it(issued: Issued) -> bool:
        return world.now <= issued.challenge_until or issued.id == challenge.claim

    def stands(identifier: bytes) -> bool:
        if identifier in world.claims:
            return world.claims[identifier].falsified_at is None
        return not (identifier in world.bonds and world.bonds[identifier].broken)

    for issued in filter(open_to_it, world.claims.values()):
        beneath = [issued, *map(world.claims.get, claims.reached(world, issued, open_to_it))]
        examined = stands(issued.id) and any(challenge.atom in each.atoms for each in beneath)
        if examined and not holds(issued.claim.formula, stands):
            leaves = dict.fromkeys(named(issued.claim.formula, (Atom, Reference)))
            issued.causes = tuple(each for each in leaves if not stands(each))
            issued.falsified_at = world.now


def compensate(world: World, broken: bytes) -> None:
    for _, reservation in sorted(world.reservations.items()):
        if not reservation.live:
            continue
        if world.claims[reservation.claim].falsified_at is None:
            if broken in reservation.holds:
                reservation.status = "Degraded"
            continue
        reservation.status = "Compensated"
        for atom in sorted(reservation.holds):
            if world.bonds[atom].broken:
                unpaid = reservation.value - reservation.compensation
                paid = min(reservation.could_claim(atom), unpaid)
                world.bonds[atom].pool -= paid
                reservation.compensation += paid
        agent = world.accounts[reservation.consumer].agent
        world.give(agent.backer if agent else reservation.consumer, reservation.compensation)
