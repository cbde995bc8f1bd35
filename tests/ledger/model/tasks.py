"""Posting, settling and cancelling tasks."""

from sion.ledger.assurance.formulas import And, Atom, Formula, Or, Reference
from sion.ledger.claims import PayloadKind
from sion.ledger.refusals import Refusal
from sion.ledger.reservations import Accept
from sion.ledger.tasks import CancelTask, PostTask, SettleTask
from tests.ledger.model import bonds, claims, reservations, spending
from tests.ledger.model.algebra import signature
from tests.ledger.model.ids import digest
from tests.ledger.model.records import Issued, Task
from tests.ledger.model.world import Call, World, require


def post(world: World, call: Call, terms: PostTask) -> None:
    require(terms.deadline > world.now, Refusal.DEADLINE_NOT_AHEAD)
    if terms.acceptance.adjudicator:
        bonds.adjudicator(world, terms.acceptance.adjudicator)
    agent = spending.check_escrow(world, call, terms.agent, terms.worker, terms.amount)
    if policy := spending.evidence_policy(agent, terms.amount):
        require(terms.acceptance.policy == policy, Refusal.EVIDENCE_POLICY_DIFFERS)
    refund_to = spending.draw_escrow(world, call, agent, terms.amount)
    world.tasks[digest("task", call.digest)] = Task(call.sender, refund_to, terms, terms.worker)


def settle(world: World, call: Call, operation: SettleTask) -> None:
    task = still_open(world, operation.task)
    terms, acceptance = task.terms, task.terms.acceptance
    require(task.worker in (None, call.sender), Refusal.NOT_THE_WORKER)
    require(world.now <= terms.deadline, Refusal.TASK_OVERDUE)
    result = claims.active(world, operation.result)
    payload = result.claim.payload
    require(result.claim.issuer == call.sender, Refusal.NOT_THE_RESULT)
    require(len(payload) == 64 and payload[:32] == operation.task, Refusal.NOT_THE_RESULT)
    require(says(result, "task.result/v1", payload), Refusal.NOT_THE_RESULT)

    attestations, attesters = [claims.active(world, each) for each in operation.attestations], []
    for each in attestations:
        issuer = each.claim.issuer
        own = [Atom(atom) for atom, bond in world.bonds.items() if bond.owner == issuer]
        shaped = each.claim.formula in [And((signature(each.dual), bond)) for bond in own]
        require(shaped and says(each, "task.attestation/v1", payload), Refusal.NOT_AN_ATTESTATION)
        require(not world.bonds[each.atoms[-1]].broken, Refusal.BOND_BROKEN)
        require(issuer in acceptance.verifiers, Refusal.WRONG_VERIFIER)
        require(issuer not in (call.sender, *attesters), Refusal.WRONG_VERIFIER)
        attesters.append(issuer)
    require(set(acceptance.must_attest) <= set(attesters), Refusal.ATTESTATION_MISSING)
    require(len(attesters) >= acceptance.min_attestations, Refusal.TOO_FEW_ATTESTATIONS)

    bond = world.bond_named(call.sender, "task-worker")
    require(bond, Refusal.WORKER_BOND_MISSING)
    formula = result_formula(result.dual, bond, operation.attestations, acceptance.requires)
    require(result.claim.formula == formula, Refusal.WRONG_FORMULA)
    adjudicators = {each.claim.adjudicator for each in (result, *attestations)}
    require(adjudicators == {acceptance.adjudicator}, Refusal.WRONG_ADJUDICATOR)
    detection = result.claim.detection_permille
    require(detection <= acceptance.detection_permille, Refusal.DETECTION_TOO_HIGH)

    until = world.now + acceptance.reliance_pulses
    reliance = Accept(result.id, terms.amount, until, acceptance.policy, operation.task)
    identifier, reservation = reservations.plan(world, task.refund_to, reliance)
    require(reservation.until == until, Refusal.RELIANCE_CUT_SHORT)
    require(all(each.challenge_until >= until for each in attestations), Refusal.RELIANCE_CUT_SHORT)
    world.reservations[identifier] = reservation
    task.status, task.closed_at, task.worker = "Settled", world.now, call.sender
    task.result, task.output, task.reservation = result.id, payload[32:], identifier
    world.give(call.sender, terms.amount)


def cancel(world: World, call: Call, operation: CancelTask) -> None:
    task = still_open(world, operation.task)
    allowed = [task.worker]
    if task.worker is None or world.now > task.terms.deadline:
        allowed += [task.poster, task.refund_to]
    require(call.sender in allowed, Refusal.MAY_NOT_CANCEL)
    task.status, task.closed_at = "Cancelled", world.now
    world.give(task.refund_to, task.terms.amount)


def still_open(world: World, identifier: bytes) -> Task:
    require(identifier in world.tasks, Refusal.UNKNOWN_TASK)
    require(world.tasks[identifier].status == "Open", Refusal.TASK_CLOSED)
    return world.tasks[identifier]


def says(issued: Issued, schema: str, payload: bytes) -> bool:
    claim = issued.claim
    public = claim.payload_kind == PayloadKind.PUBLIC
    return public and claim.schema == schema and claim.payload == payload


def result_formula(dual: bool, bond: bytes, attestations, requires) -> Formula:
    backers = Or((Atom(bond), *map(Reference, attestations))) if attestations else Atom(bond)
    return And((signature(dual), backers, *map(Reference, sorted(requires))))
