from fractions import Fraction
from math import inf

import pytest

from sion.ledger.assurance.formulas import Atom, all_of, any_of
from sion.ledger.assurance.policies import Policy
from sion.ledger.fields import InvalidOperation
from sion.ledger.money import AMOUNT_MAX, USD
from sion.ledger.refusals import Refusal
from tests.ledger.market import AUDITOR, SIG, TEE


@pytest.mark.parametrize(
    ("bond", "adjudicator", "detection", "most"),
    [(50, 200, 1000, 25), (20, 200, 900, 9), (100_000, 10_000, 1000, 5000)],
)
def test_the_most_that_a_claim_carries(market, bond, adjudicator, detection, most):
    judge = market.adjudicator(adjudicator)
    claim, _ = market.backed(bond, adjudicator=judge, detection_permille=detection)
    for value in (most + 5, most + 0.000001):
        assert market.try_accept(claim, value) == Refusal.COST_TOO_LOW
    assert market.try_accept(claim, most) is None


def test_hardware_adds_to_the_cost_and_cannot_be_reserved(market):
    claim = market.issue(all_of(SIG, any_of(TEE, market.bond(5000))))
    decision = market.decide(claim, 3000)
    assert (decision.coc.low, decision.reservable) == (6000 * USD, 5000 * USD)
    assert market.try_accept(claim, 3000) == Refusal.BACKING_TOO_LOW
    assert market.try_accept(claim, 2500) is None


def test_a_decision_gives_its_figures_and_every_failed_condition_in_order(market):
    claim, _ = market.backed(50, adjudicator=market.adjudicator(40), detection_permille=900)
    market.now = 1001
    decision = market.decide(claim, 30)
    figures = decision.detection_adjusted, decision.adjudicator_cap, decision.effective
    assert figures == (45 * USD, 40 * USD, 40 * USD)
    assert (decision.accept, decision.required, decision.reservable) == (False, 60 * USD, 50 * USD)
    assert decision.reasons == [
        f"claim {claim.id.hex()[:8]} is not Active: it expired after Pulse 1000",
        "the effective cost of corruption is 40 USD, and 60 is required",
        "only 50 USD of backing is reservable, and 60 is required",
    ]


def test_decisions_use_the_lower_bound(market):
    a, b, c = market.bonds(10, 20, 30)
    claim = market.issue(any_of(all_of(a, b), all_of(a, c), all_of(b, c)))
    assert market.try_accept(claim, 10.000001) == Refusal.COST_TOO_LOW
    assert market.try_accept(claim, 10) is None


def test_a_signature_alone_costs_infinitely_much_unless_its_detection_is_zero(market):
    bare = market.issue(SIG, adjudicator=None, detection_permille=1)
    assert market.decide(bare, 1).effective == market.decide(bare, 1).adjudicator_cap == inf
    reservation = market.accept(bare, AMOUNT_MAX // USD, policy=Policy((10**9, 1)))
    assert market.reservation(reservation).holds == ()
    listing = market.issue(SIG, adjudicator=None, detection_permille=0)
    assert market.decide(listing, 1).effective == 0
    assert market.try_accept(listing, 0.000001) == Refusal.COST_TOO_LOW


def test_a_policy_that_lists_adjudicators_caps_any_other_claim_at_zero(market):
    bond, policy = market.bond(50), Policy(adjudicators=(market.judge,))
    for adjudicator, cap in ((market.judge, 100_000 * USD), (market.adjudicator(9), 0), (None, 0)):
        claim = market.issue(bond, adjudicator=adjudicator)
        assert market.decide(claim, 1, policy).adjudicator_cap == cap


def test_a_broken_adjudicator_caps_its_claims_at_zero(market):
    court = market.adjudicator(500, owner=AUDITOR)
    claim, _ = market.backed(50, adjudicator=court)
    market.uphold(market.issue(Atom(court), AUDITOR), Atom(court))
    assert (market.status(claim), market.decide(claim, 1).effective) == ("Active", 0)


def test_kappa_is_a_fraction_of_at_least_one(market):
    claim, _ = market.backed(0.000010)
    policy = Policy.standard(Fraction(3, 2))
    assert market.try_accept(claim, 0.000007, policy=policy) == Refusal.COST_TOO_LOW
    assert market.try_accept(claim, 0.000006, policy=policy) is None
    assert market.try_accept(claim, 0.000001, policy=Policy.standard(1)) is None
    for kappa in ((999, 1000), (1, 0), (0, 0), (-1, -1), (4, 2), (10**9 + 1, 1)):
        with pytest.raises(InvalidOperation, match="kappa"):
            Policy(kappa)


def test_a_policy_lists_at_most_64_atoms(market):
    atoms = [bytes([number]) * 32 for number in range(65)]
    claim, _ = market.backed(2)
    assert market.try_accept(claim, 1, policy=Policy.standard(distrusted=atoms[1:])) is None
    with pytest.raises(InvalidOperation, match="at most 64"):
        Policy.standard(distrusted=atoms)
