"""Posting a task, paying for its result once, and giving it back."""

from msgspec.structs import replace

from sion.ledger.assurance.formulas import atoms_in
from sion.ledger.bonds import Bond
from sion.ledger.claims import ClaimInfo, PayloadKind
from sion.ledger.events import Event
from sion.ledger.refusals import Refusal, Refused
from sion.ledger.reservations import Accept
from sion.ledger.rules.bonds import adjudicator_bond
from sion.ledger.rules.claims import active_claim
from sion.ledger.rules.context import Context
from sion.ledger.rules.reservations import reserve
from sion.ledger.rules.spending import demanding_evidence, draw_escrow
from sion.ledger.tasks import (
    ATTESTATION_SCHEMA,
    RESULT_SCHEMA,
    WORKER_BOND,
    Acceptance,
    CancelTask,
    PostTask,
    SettleTask,
    Task,
    TaskCancelled,
    TaskPosted,
    TaskSettled,
    attestation_formula,
    task_id,
)


def post(context: Context, operation: PostTask) -> list[Event]:
    acceptance, worker, amount = operation.acceptance, operation.worker, operation.amount
    context.check_ahead(operation.deadline)
    if acceptance.adjudicator:
        adjudicator_bond(context, acceptance.adjudicator)
    refund_to = draw_escrow(context, operation.agent, worker, amount)
    # The result is the evidence, so settling must judge it as the charter would.
    caveats = demanding_evidence(context, operation.agent, amount)
    if caveats and acceptance.policy != caveats.evidence_policy:
        raise Refused(Refusal.EVIDENCE_POLICY_DIFFERS, caveats.evidence_above or 0)

    identifier, poster, agent = task_id(context.digest), context.sender, operation.agent
    deadline = operation.deadline
    task = Task(poster, agent, refund_to, operation.spec, worker, amount, deadline, acceptance)
    context.put(identifier, task)
    return [TaskPosted(identifier, poster, refund_to, worker, amount, deadline, agent)]


def settle(context: Context, operation: SettleTask) -> list[Event]:
    task, worker = _open_task(context, operation.task), context.sender
    if task.worker and task.worker != worker:
        raise Refused(Refusal.NOT_THE_WORKER, task.worker)
    if context.now > task.deadline:
        raise Refused(Refusal.TASK_OVERDUE, task.deadline, context.now)
    result = _active(context, operation.result)
    output = result.claim.payload[32:]
    is_result = _states(result, RESULT_SCHEMA, operation.task + output) and len(output) == 32
    if not is_result or result.claim.issuer != worker:
        raise Refused(Refusal.NOT_THE_RESULT, result.id)
    attestations = [_active(context, each) for each in operation.attestations]
    _check_attestations(context, task.acceptance, attestations, result.claim.payload)
    _check_terms(context, task.acceptance, result, attestations)

    until = context.now + task.acceptance.reliance_pulses
    reliance = Accept(result.id, task.amount, until, task.acceptance.policy, nonce=operation.task)
    reserved = reserve(context, task.refund_to, reliance)
    # Also an attestation that nothing is reserved through keeps the result standing until it falls.
    open_until = min([reserved.until, *(each.state.challenge_until for each in attestations)])
    if open_until < until:
        raise Refused(Refusal.RELIANCE_CUT_SHORT, open_until, until)
    settled = replace(
        task,
        worker=worker,
        status="Settled",
        closed_at=context.now,
        result=result.id,
        output=output,
        reservation=reserved.reservation,
    )
    context.put(operation.task, settled)
    context.credit(worker, task.amount)
    parties = operation.task, task.poster, task.refund_to, worker
    return [TaskSettled(*parties, task.amount, result.id, reserved.reservation)]


def cancel(context: Context, operation: CancelTask) -> list[Event]:
    task = _open_task(context, operation.task)
    unbound = task.worker is None or context.now > task.deadline
    paid_for_it = context.sender in (task.poster, task.refund_to)
    if context.sender != task.worker and not (paid_for_it and unbound):
        raise Refused(Refusal.MAY_NOT_CANCEL, task.deadline)
    context.put(operation.task, replace(task, status="Cancelled", closed_at=context.now))
    context.credit(task.refund_to, task.amount)
    parties = operation.task, task.poster, task.refund_to, task.worker
    return [TaskCancelled(*parties, task.amount, context.sender)]


def _open_task(context: Context, identifier: bytes) -> Task:
    task = context.existing(Task, identifier)
    if task.closed_at is not None:
        raise Refused(Refusal.TASK_CLOSED, identifier, task.closed_at)
    return task


def _active(context: Context, identifier: bytes) -> ClaimInfo:
    return context.with_body(identifier, active_claim(context, identifier), context.now)


def _states(info: ClaimInfo, schema: str, payload: bytes) -> bool:
    claim = info.claim
    return (claim.schema, claim.payload_kind, claim.payload) == (
        schema,
        PayloadKind.PUBLIC,
        payload,
    )


def _check_attestations(
    context: Context, acceptance: Acceptance, attestations: list[ClaimInfo], payload: bytes
) -> None:
    awaited = set(acceptance.verifiers) - {context.sender}
    for each in attestations:
        # A claim names no bonds but its issuer's, so any bond here is the verifier's own.
        atoms = atoms_in(each.claim.formula)
        bond = context.load(Bond, atoms[-1]) if atoms else None
        if (
            bond is None
            or each.claim.formula != attestation_formula(each.state.issuer_policy, bond.id)
            or not _states(each, ATTESTATION_SCHEMA, payload)
        ):
            raise Refused(Refusal.NOT_AN_ATTESTATION, each.id)
        # A broken bond cannot be challenged, so its attestation could never fall.
        if bond.broken:
            raise Refused(Refusal.BOND_BROKEN, bond.id)
        if each.claim.issuer not in awaited:
            raise Refused(Refusal.WRONG_VERIFIER, each.claim.issuer)
        awaited.remove(each.claim.issuer)
    attesters = {each.claim.issuer for each in attestations}
    for verifier in acceptance.must_attest:
        if verifier not in attesters:
            raise Refused(Refusal.ATTESTATION_MISSING, verifier)
    if len(attestations) < acceptance.min_attestations:
        raise Refused(Refusal.TOO_FEW_ATTESTATIONS, len(attestations), acceptance.min_attestations)


def _check_terms(
    context: Context, acceptance: Acceptance, result: ClaimInfo, attestations: list[ClaimInfo]
) -> None:
    bond = context.bond_of(context.sender, WORKER_BOND)
    if bond is None:
        raise Refused(Refusal.WORKER_BOND_MISSING)
    attested = [each.id for each in attestations]
    demanded = acceptance.result_formula(result.state.issuer_policy, bond.id, attested)
    if result.claim.formula != demanded:
        raise Refused(Refusal.WRONG_FORMULA, result.id)
    # An attestation that this adjudicator could not overturn would keep a false result standing.
    for each in (result, *attestations):
        if each.claim.adjudicator != acceptance.adjudicator:
            raise Refused(Refusal.WRONG_ADJUDICATOR, each.id)
    declared, ceiling = result.claim.detection_permille, acceptance.detection_permille
    if declared > ceiling:
        raise Refused(Refusal.DETECTION_TOO_HIGH, declared, ceiling)
