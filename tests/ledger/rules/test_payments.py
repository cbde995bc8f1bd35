"""Unless a test says otherwise, an agent has funding 100, burst 50, rate 0.05 and at most 10."""

import pytest

from sion.ledger.money import USD
from sion.ledger.operations import Narrow, Pay, Revoke, Suspend, Transfer
from sion.ledger.refusals import Refusal
from tests.ledger.harness import account

SHOP = (account("shop"),)


@pytest.fixture
def emptied(ledger):
    ledger.register("agent")
    assert all(ledger.pay("agent", 10 * USD).ok for _ in range(5))
    return ledger


def test_five_payments_empty_the_bucket_and_a_hundred_pulses_bring_back_five(emptied):
    assert emptied.pay("agent", 1).refusal == Refusal.BUCKET_TOO_LOW
    emptied.now = 100
    reason = emptied.pay("agent", 6 * USD).reason
    assert reason == "charter caveat violated: bucket too low: 6 wanted, 5 there"
    assert emptied.pay("agent", 5 * USD).ok
    assert emptied.balance("shop") == 55 * USD
    assert emptied.agent("agent").allotment.remaining == 45 * USD


@pytest.mark.parametrize(("pulse", "tokens"), [(200, 10 * USD), (5000, 50 * USD)])
def test_an_idle_bucket_refills_up_to_its_burst(emptied, pulse, tokens):
    assert emptied.agent("agent").allotment.tokens_at(pulse) == tokens
    emptied.now = pulse
    assert emptied.pay("agent", 1).ok
    assert emptied.agent("agent").allotment.tokens == tokens - 1


def test_a_payment_above_the_limit_costs_only_a_fee_from_the_agents_own_balance(ledger):
    ledger.register("agent", max_per_payment=50 * USD)
    before = ledger.agent("agent")
    outcome = ledger.pay("agent", 60 * USD)
    assert outcome.reason == "charter caveat violated: payment 60 above per-payment limit 50"
    assert (ledger.agent("agent"), ledger.balance("agent")) == (before, USD - outcome.fee)


def test_the_charter_is_checked_then_each_narrowing_then_the_bucket(ledger):
    payees = tuple(sorted([account("shop"), account("cafe")]))
    agent = ledger.register("agent", burst=USD, rate=0, payees=payees)
    ledger.must("alice", Narrow(agent, SHOP, max_per_payment=5 * USD, expires_at=0))
    assert ledger.pay("agent", 101 * USD, "thief").refusal == Refusal.BUDGET_EXCEEDED
    assert ledger.pay("agent", 11 * USD, "thief").refusal == Refusal.PAYEE_NOT_ALLOWED
    assert ledger.pay("agent", 11 * USD, "cafe").reason.endswith("above per-payment limit 10")
    assert ledger.pay("agent", 6 * USD, "cafe").refusal == Refusal.PAYEE_NOT_ALLOWED
    assert ledger.pay("agent", 6 * USD).reason.endswith("above per-payment limit 5")
    assert ledger.pay("agent", 5 * USD).refusal == Refusal.BUCKET_TOO_LOW
    ledger.now = 1
    assert ledger.pay("agent", 11 * USD).refusal == Refusal.ABOVE_PAYMENT_LIMIT
    assert ledger.pay("agent", 6 * USD, "cafe").refusal == Refusal.CHARTER_EXPIRED


def test_standing_is_checked_before_the_budget_and_the_budget_before_expiry(ledger):
    agent = ledger.register("agent", expires_at=5, payees=SHOP)
    ledger.now = 5
    assert ledger.pay("agent", 1).ok
    ledger.now = 6
    assert ledger.pay("agent", 11 * USD, "thief").refusal == Refusal.CHARTER_EXPIRED
    assert ledger.pay("agent", 101 * USD, "thief").refusal == Refusal.BUDGET_EXCEEDED
    ledger.must("alice", Suspend(agent))
    assert ledger.pay("agent", 101 * USD, "thief").refusal == Refusal.CHARTER_SUSPENDED
    ledger.must("alice", Revoke(agent))
    assert ledger.pay("agent", 101 * USD, "thief").reason.startswith("charter revoked")
    assert ledger.run("alice", Pay(agent, *SHOP, 1)).refusal == Refusal.NOT_THE_AGENT


@pytest.mark.parametrize("receipts", [True, False])
def test_a_payment_issues_a_claim_if_receipts_are_on(ledger, receipts):
    ledger.register("agent", receipts=receipts)
    assert len(ledger.pay("agent", 1).detail) == 32 * receipts
    assert ledger.chain.head.claims == receipts


def test_an_agents_own_balance_goes_only_to_its_backer_and_its_children(ledger):
    ledger.register("agent")
    ledger.spawn("agent", "helper")
    ledger.must("agent", Transfer(account("alice"), 1))
    ledger.must("agent", Transfer(account("helper"), 1))
    for sender, to in (("agent", "shop"), ("helper", "agent")):
        outcome = ledger.run(sender, Transfer(account(to), 1000 * USD))
        assert outcome.refusal == Refusal.OWN_BALANCE_RESTRICTED
