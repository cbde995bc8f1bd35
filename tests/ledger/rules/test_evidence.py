"""Unless a test says otherwise, an agent needs evidence above 5, ruled on by the judge."""

import pytest

from sion.ledger.assurance.formulas import all_of, any_of
from sion.ledger.assurance.policies import Policy
from sion.ledger.deals import DealTerms, PostDeal
from sion.ledger.fields import InvalidOperation
from sion.ledger.money import USD
from sion.ledger.operations import Pay, Spawn
from sion.ledger.refusals import Refusal
from sion.ledger.tasks import Acceptance, PostTask
from tests.ledger.harness import account, caveats, child
from tests.ledger.market import NOWHERE, SIG, usd

SHOP = account("shop")
INVOICE = f"invoice 17 from {SHOP.hex()}"


@pytest.fixture
def policy(market):
    policy = Policy.standard(adjudicators=[market.judge])
    market.register("agent", evidence_above=5 * USD, evidence_policy=policy)
    return policy


def pay(market, amount, evidence=None):
    return market.run("agent", Pay(market.agent_of("agent"), SHOP, usd(amount), "", evidence))


def test_five_needs_no_evidence_and_six_needs_an_effective_cost_of_twelve(market, policy):
    assert pay(market, 5).ok
    assert pay(market, 5.000001).reason.startswith("charter caveat violated: evidence required")
    invoice, _ = market.backed(11.999999, subject=INVOICE)
    assert pay(market, 6, invoice.id).refusal == Refusal.EVIDENCE_TOO_WEAK
    assert market.agent("agent").allotment.remaining == 95 * USD
    market.bond(0.000001)
    assert pay(market, 6, invoice.id).ok
    assert market.balance("shop") == 11 * USD


def test_evidence_needs_no_free_backing_and_reserves_none(market, policy):
    invoice, bond = market.backed(12, subject=INVOICE)
    assert pay(market, 6, invoice.id).ok
    assert market.stake(bond).reserved == 0
    market.accept(invoice, 6)
    assert pay(market, 6, invoice.id).ok


def test_evidence_at_the_threshold_is_recorded_unchecked(market, policy):
    assert pay(market, 5, NOWHERE).ok
    (result,) = market.last_block()
    assert result.events[0].evidence == NOWHERE


def test_evidence_names_the_payee_and_a_listed_adjudicator_and_risks_a_bond(market, policy):
    bond = market.bond(100)
    formula, stranger = all_of(SIG, bond), market.adjudicator(100)
    for refusal, claim in (
        (Refusal.EVIDENCE_OFF_SUBJECT, market.issue(formula, subject=INVOICE[:-1])),
        (Refusal.EVIDENCE_UNJUDGED, market.issue(formula, subject=INVOICE, adjudicator=None)),
        (Refusal.EVIDENCE_UNJUDGED, market.issue(formula, subject=INVOICE, adjudicator=stranger)),
        (Refusal.EVIDENCE_UNBONDED, market.issue(SIG, subject=INVOICE)),
        (Refusal.EVIDENCE_UNBONDED, market.issue(any_of(SIG, bond), subject=INVOICE)),
        (Refusal.EVIDENCE_TOO_WEAK, market.issue(formula, subject=INVOICE, detection_permille=119)),
        (None, market.issue(formula, subject=INVOICE.upper(), detection_permille=120)),
    ):
        assert pay(market, 6, claim.id).refusal == refusal
    assert pay(market, 6, NOWHERE).refusal == Refusal.EVIDENCE_REQUIRED


def test_evidence_must_be_active(market, policy):
    brief, bond = market.backed(100, subject=INVOICE, valid_for=1)
    lasting = market.issue(all_of(SIG, bond), subject=INVOICE)
    market.now = 1
    assert pay(market, 6, brief.id).ok
    market.now = 2
    assert pay(market, 6, brief.id).refusal == Refusal.EVIDENCE_INACTIVE
    market.uphold(lasting, bond)
    assert pay(market, 6, lasting.id).refusal == Refusal.EVIDENCE_INACTIVE


def test_the_bucket_is_checked_before_the_evidence(market, policy):
    assert all(pay(market, 5).ok for _ in range(9))
    assert pay(market, 6).refusal == Refusal.BUCKET_TOO_LOW


def test_a_child_has_the_same_policy_and_no_higher_threshold(market, policy):
    def spawn(above, its_policy):
        below = child(evidence_above=above, evidence_policy=its_policy)
        return market.refusal("agent", Spawn(market.agent_of("agent"), (below,)))

    stricter = Policy.standard(3, adjudicators=[market.judge])
    assert spawn(None, None) == spawn(5 * USD + 1, policy) == Refusal.WIDER_EVIDENCE
    assert spawn(USD, stricter) == Refusal.WIDER_EVIDENCE
    assert spawn(5 * USD, policy) is spawn(0, policy) is None


def test_a_threshold_comes_with_a_policy_that_lists_adjudicators():
    for above, policy in ((5, None), (None, Policy(adjudicators=(NOWHERE,))), (5, Policy())):
        with pytest.raises(InvalidOperation, match="evidence"):
            caveats(evidence_above=above, evidence_policy=policy)


def test_a_task_above_the_threshold_takes_the_charters_policy(market, policy):
    def post(amount, its_policy):
        terms = Acceptance(policy=its_policy), market.agent_of("agent")
        return market.refusal("agent", PostTask(NOWHERE, amount, 100, SHOP, *terms))

    assert post(5 * USD + 1, Policy()) == Refusal.EVIDENCE_POLICY_DIFFERS
    assert post(5 * USD, Policy()) is post(6 * USD, policy) is None
    assert market.agent("agent").allotment.remaining == 89 * USD


def test_a_deals_whole_escrow_needs_evidence_about_its_provider(market, policy):
    def post(rounds, provider, evidence):
        terms = DealTerms(NOWHERE, 1, USD, rounds, 100, collateral=1)
        return market.refusal(
            "agent", PostDeal(terms, provider, market.agent_of("agent"), evidence)
        )

    invoice, _ = market.backed(12, subject=INVOICE)
    assert post(6, SHOP, None) == Refusal.EVIDENCE_REQUIRED
    assert post(6, None, invoice.id) == Refusal.EVIDENCE_OFF_SUBJECT
    assert post(7, SHOP, invoice.id) == Refusal.EVIDENCE_TOO_WEAK
    assert post(5, None, None) is post(6, SHOP, invoice.id) is None
