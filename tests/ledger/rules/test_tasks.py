"""Unless a test says otherwise, Alice posts a task for the worker, with detection 0.9 and κ 2."""

import pytest

from sion.ledger.assurance.formulas import MODULE_LATTICE, Atom, Reference, all_of, any_of
from sion.ledger.bonds import bond_atom
from sion.ledger.claims import PayloadKind
from sion.ledger.fields import InvalidOperation
from sion.ledger.money import AMOUNT_MAX, USD
from sion.ledger.operations import Narrow, Suspend
from sion.ledger.refusals import Refusal
from sion.ledger.tasks import Acceptance, CancelTask, PostTask, SettleTask, Task
from tests.ledger.harness import account
from tests.ledger.market import AUDITOR, ISSUER, NOWHERE, REVIEWER, SIG, TEE, ids, usd

WORKER = ISSUER
BOND = Atom(bond_atom(account(WORKER), "task-worker"))
OUTPUT = b"o" * 32


def post(market, amount, worker=WORKER, poster="alice", agent=None, **acceptance):
    acceptance = Acceptance(**{"adjudicator": market.judge} | acceptance)
    terms = usd(amount), market.now + 100, worker and account(worker), acceptance, agent
    return market.event(poster, PostTask(NOWHERE, *terms)).task


def state(market, task, formula, issuer, schema, **changes):
    terms = {"payload": task + OUTPUT, "valid_for": 1100, "detection_permille": 900}
    return market.issue(formula, issuer, **{"schema": schema} | terms | changes)


def attest(market, task, verifier, formula=None, **changes):
    formula = formula or all_of(SIG, Atom(bond_atom(account(verifier), "verifier")))
    return state(market, task, formula, verifier, "task.attestation/v1", **changes)


def result(market, task, *attestations, requires=(), formula=None, kind="task.result/v1", **more):
    formula = formula or all_of(SIG, any_of(BOND, *attestations), *requires)
    return state(market, task, formula, WORKER, kind, **more)


def settle(market, task, claim, *attestations, by=WORKER):
    return market.refusal(by, SettleTask(task, claim.id, tuple(each.id for each in attestations)))


def deliver(market, task, *attestations, **changes):
    return settle(market, task, result(market, task, *attestations, **changes), *attestations)


@pytest.fixture
def bonded(market):
    """The worker has a bond of 100, and two verifiers have 1,000 each."""
    market.bond(100, "task-worker")
    for verifier in (AUDITOR, REVIEWER):
        market.bond(1000, "verifier", verifier)
    return market


def test_a_bond_of_twenty_carries_two_tasks_of_five_at_a_time(market):
    market.bond(20, "task-worker")
    with market.gains() as gains:
        assert deliver(market, post(market, 5)) is None
    assert (gains, market.stake(BOND).reserved) == ({"alice": -5, WORKER: 5}, 10 * USD)
    assert deliver(market, post(market, 5)) is None
    assert deliver(market, post(market, 5)) == Refusal.BACKING_TOO_LOW
    market.now = 1001
    assert deliver(market, post(market, 5)) is None


def test_a_worker_of_100_alone_carries_at_most_45(bonded):
    assert deliver(bonded, post(bonded, 45.000001)) == Refusal.COST_TOO_LOW
    assert deliver(bonded, post(bonded, 45)) is None


def test_with_two_attesters_and_a_required_claim_it_carries_at_most_945(bonded):
    required = bonded.issue(all_of(SIG, bonded.bond(5000, owner=AUDITOR)), AUDITOR)
    verifiers = ids(AUDITOR, REVIEWER)
    for amount, refusal in ((945.000001, Refusal.COST_TOO_LOW), (945, None)):
        task = post(bonded, amount, verifiers=verifiers, requires=(required.id,))
        attestations = [attest(bonded, task, each) for each in (REVIEWER, AUDITOR)]
        claim = result(bonded, task, *attestations, requires=[required])
        assert bonded.decide(claim, 1).coc.low == 2100 * USD
        assert settle(bonded, task, claim, *attestations) == refusal


def test_no_bond_makes_up_for_a_verifier_that_must_attest(bonded):
    bonded.bond(500_000, "task-worker")
    task = post(bonded, 1, verifiers=ids(AUDITOR, REVIEWER), must_attest=ids(AUDITOR))
    assert deliver(bonded, task) == Refusal.ATTESTATION_MISSING
    assert deliver(bonded, task, attest(bonded, task, REVIEWER)) == Refusal.ATTESTATION_MISSING
    assert deliver(bonded, task, attest(bonded, task, AUDITOR)) is None


def test_attestations_come_from_enough_distinct_listed_verifiers_but_the_sender(bonded):
    bonded.bond(1000, "verifier")
    task = post(bonded, 1, None, verifiers=ids(AUDITOR, WORKER), min_attestations=2)
    first = attest(bonded, task, AUDITOR)
    assert deliver(bonded, task, first) == Refusal.TOO_FEW_ATTESTATIONS
    for second in (first, *(attest(bonded, task, each) for each in (AUDITOR, REVIEWER, WORKER))):
        assert deliver(bonded, task, first, second) == Refusal.WRONG_VERIFIER


def test_an_attestation_states_the_same_output_on_its_signature_and_one_bond(bonded):
    task = post(bonded, 1, verifiers=ids(AUDITOR))
    bond = Atom(bond_atom(account(AUDITOR), "verifier"))
    for changes in (
        {"payload": task + NOWHERE},
        {"payload_kind": PayloadKind.ENCRYPTED},
        *({"formula": each} for each in (True, SIG, bond, all_of(SIG, TEE), any_of(SIG, bond))),
        {"formula": all_of(MODULE_LATTICE, bond)},
    ):
        attestation = attest(bonded, task, AUDITOR, **changes)
        assert deliver(bonded, task, attestation) == Refusal.NOT_AN_ATTESTATION, changes
    unjudged = attest(bonded, task, AUDITOR, adjudicator=None)
    assert deliver(bonded, task, unjudged) == Refusal.WRONG_ADJUDICATOR
    brief = attest(bonded, task, AUDITOR, valid_for=1)
    claim = result(bonded, task, brief)
    bonded.now = 2
    assert settle(bonded, task, claim, brief) == Refusal.CLAIM_EXPIRED


def test_an_attestation_that_could_never_fall_cannot_shield_a_false_result(bonded):
    task = post(bonded, 5, verifiers=ids(AUDITOR, REVIEWER))
    broken, taken = (Atom(bond_atom(account(each), "verifier")) for each in (AUDITOR, REVIEWER))
    bonded.uphold(bonded.issue(broken, AUDITOR), broken)
    assert deliver(bonded, task, attest(bonded, task, AUDITOR)) == Refusal.BOND_BROKEN

    bonded.accept(bonded.issue(taken, REVIEWER), 500)  # so nothing more is reserved on it
    brief, lasting = (attest(bonded, task, REVIEWER, valid_for=each) for each in (899, 900))
    assert deliver(bonded, task, brief) == Refusal.RELIANCE_CUT_SHORT
    claim = result(bonded, task, lasting)
    assert settle(bonded, task, claim, lasting) is None
    bonded.now = 1000
    with bonded.gains() as gains:
        bonded.uphold(claim, BOND)
        bonded.uphold(lasting, taken)
    assert (bonded.status(claim), gains["alice"]) == ("Falsified", 5)


def test_a_result_is_the_senders_and_on_exactly_the_tasks_terms(bonded):
    task = post(bonded, 1, None)
    for refusal, changes in (
        (Refusal.NOT_THE_RESULT, {"kind": "task.result/v2"}),
        (Refusal.NOT_THE_RESULT, {"payload": NOWHERE + OUTPUT}),
        (Refusal.NOT_THE_RESULT, {"payload": task + OUTPUT + b"!"}),
        (Refusal.NOT_THE_RESULT, {"payload": task}),
        (Refusal.NOT_THE_RESULT, {"payload_kind": PayloadKind.ENCRYPTED}),
        (Refusal.WRONG_FORMULA, {"formula": SIG}),
        (Refusal.WRONG_FORMULA, {"formula": all_of(BOND, SIG)}),
        (Refusal.WRONG_FORMULA, {"formula": all_of(SIG, any_of(BOND, TEE))}),
        (Refusal.WRONG_ADJUDICATOR, {"adjudicator": None}),
        (Refusal.WRONG_ADJUDICATOR, {"adjudicator": bonded.adjudicator(1000)}),
        (Refusal.DETECTION_TOO_HIGH, {"detection_permille": 901}),
        (Refusal.RELIANCE_CUT_SHORT, {"valid_for": 899}),
    ):
        assert deliver(bonded, task, **changes) == refusal, changes
    assert bonded.stake(BOND).reserved == 0
    claim = result(bonded, task, valid_for=900, detection_permille=20)
    assert settle(bonded, task, claim, by="bob") == Refusal.NOT_THE_RESULT
    assert settle(bonded, task, Reference(NOWHERE)) == Refusal.UNKNOWN_CLAIM
    assert settle(bonded, task, claim) is None


def test_required_claims_come_in_the_order_of_ids_and_attestations_as_listed(bonded):
    required = sorted((bonded.issue(SIG) for _ in range(2)), key=lambda each: each.id)
    requires = tuple(each.id for each in required)
    task = post(bonded, 1, requires=requires, verifiers=ids(AUDITOR, REVIEWER))
    first, second = (attest(bonded, task, each) for each in (AUDITOR, REVIEWER))
    for wrong in (required[:1], required[::-1]):
        assert deliver(bonded, task, requires=wrong) == Refusal.WRONG_FORMULA
    claim = result(bonded, task, first, second, requires=required)
    assert settle(bonded, task, claim, second, first) == Refusal.WRONG_FORMULA
    assert settle(bonded, task, claim, first, second) is None


def test_every_worker_needs_the_task_worker_bond(market):
    task = post(market, 1)
    formula = all_of(SIG, market.bond(100, "other"))
    assert deliver(market, task, formula=formula) == Refusal.WORKER_BOND_MISSING


def test_the_named_worker_settles_once_and_by_the_deadline(bonded):
    task, late = post(bonded, 5), post(bonded, 5)
    claim = result(bonded, task)
    bonded.now = 100
    assert settle(bonded, task, claim, by="bob") == Refusal.NOT_THE_WORKER
    assert settle(bonded, NOWHERE, claim) == Refusal.UNKNOWN_TASK
    assert settle(bonded, task, claim) is None
    assert deliver(bonded, task) == bonded.refusal(WORKER, CancelTask(task)) == Refusal.TASK_CLOSED
    settled = bonded.view.load(Task, task)
    assert (settled.status, settled.result, settled.output) == ("Settled", claim.id, OUTPUT)
    reservation = bonded.reservation(settled.reservation)
    assert (reservation.consumer, reservation.until) == (account("alice"), 1100)
    bonded.now = 101
    assert deliver(bonded, late) == Refusal.TASK_OVERDUE


@pytest.mark.parametrize(
    ("worker", "now", "allowed"),
    [
        (WORKER, 100, {WORKER}),
        (WORKER, 101, {WORKER, "agent", "alice"}),
        (None, 0, {"agent", "alice"}),
    ],
)
def test_who_may_cancel_and_the_refund_goes_to_the_backer(bonded, worker, now, allowed):
    agent = bonded.register("agent")
    tasks = {
        by: post(bonded, 5, worker, "agent", agent) for by in (WORKER, "agent", "alice", "bob")
    }
    bonded.now = now
    with bonded.gains() as gains:
        for by, task in tasks.items():
            expected = None if by in allowed else Refusal.MAY_NOT_CANCEL
            assert bonded.refusal(by, CancelTask(task)) == expected
        for by in allowed:
            assert bonded.refusal(by, CancelTask(tasks[by])) == Refusal.TASK_CLOSED
    assert gains == {"alice": 5 * len(allowed)}
    assert bonded.agent("agent").allotment.remaining == 80 * USD
    assert bonded.stake(BOND).free == 100 * USD


def test_a_false_result_compensates_the_agents_backer(bonded):
    task = post(bonded, 5, WORKER, "agent", bonded.register("agent"))
    claim = result(bonded, task)
    assert settle(bonded, task, claim) is None
    with bonded.gains() as gains:
        bonded.uphold(claim, BOND)
    assert gains == {"alice": 5, "bob": 47.5, "treasury": 47.5}


def test_an_agents_escrow_passes_the_checks_of_a_payment(market):
    agent = market.register("agent", payees=ids(WORKER), burst=15 * USD)

    def escrow(amount, worker=WORKER, by="agent", agent=agent):
        operation = PostTask(NOWHERE, usd(amount), 100, worker and account(worker), agent=agent)
        return market.refusal(by, operation)

    assert escrow(0.5, agent=None) == Refusal.OWN_BALANCE_RESTRICTED
    assert escrow(1, by="alice") == Refusal.NOT_THE_AGENT
    assert escrow(101) == Refusal.BUDGET_EXCEEDED
    assert escrow(1, None) == escrow(1, "bob") == Refusal.PAYEE_NOT_ALLOWED
    assert escrow(11) == Refusal.ABOVE_PAYMENT_LIMIT
    assert (escrow(10), escrow(6)) == (None, Refusal.BUCKET_TOO_LOW)
    assert market.pay("agent", 6 * USD, WORKER).refusal == Refusal.BUCKET_TOO_LOW
    market.must("alice", Narrow(agent, max_per_payment=USD))
    assert escrow(2) == Refusal.ABOVE_PAYMENT_LIMIT
    market.must("alice", Suspend(agent))
    assert escrow(1) == Refusal.CHARTER_SUSPENDED


def test_posting_needs_the_money_a_future_deadline_and_a_real_adjudicator(market):
    market.now = 5
    for refusal, terms in (
        (Refusal.DEADLINE_NOT_AHEAD, (1, 5)),
        (Refusal.INSUFFICIENT_BALANCE, (AMOUNT_MAX, 6)),
        (Refusal.UNKNOWN_ADJUDICATOR, (1, 6, None, Acceptance(adjudicator=NOWHERE))),
        (None, (1, 6)),
    ):
        assert market.refusal("alice", PostTask(NOWHERE, *terms)) == refusal


def test_the_limits_of_a_task(market):
    many = tuple(bytes([number]) * 32 for number in range(17))
    most = dict.fromkeys(("requires", "verifiers", "must_attest"), many[:16])
    post(market, 1, **most, min_attestations=16, detection_permille=1000, reliance_pulses=10**6)
    for changes in (
        {"requires": many},
        {"verifiers": many},
        {"verifiers": many[:1], "must_attest": many[1:2]},
        {"verifiers": many[:1], "min_attestations": 2},
        {"verifiers": ids(WORKER)},
        {"min_attestations": -1},
        {"detection_permille": 1001},
        {"reliance_pulses": 0},
        {"reliance_pulses": 10**6 + 1},
    ):
        with pytest.raises(InvalidOperation):
            post(market, 1, **changes)
    with pytest.raises(InvalidOperation, match="above zero"):
        post(market, 0)
