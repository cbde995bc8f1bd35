from fractions import Fraction

import pytest

from sion.ledger.assurance.formulas import And, Or, Reference, all_of, any_of
from sion.ledger.assurance.policies import Policy
from sion.ledger.challenges import OpenChallenge, Rule, challenge_id
from sion.ledger.claims import ClaimFalsified, IssueClaim
from sion.ledger.money import USD
from sion.ledger.refusals import Refusal
from sion.ledger.reservations import Accept, Compensated, Release
from tests.ledger.harness import account
from tests.ledger.market import AUDITOR, ISSUER, JUDGE, NOWHERE, SIG


def fallen(events):
    return [event.claim for event in events if isinstance(event, ClaimFalsified)]


def test_a_bond_of_fifty_pays_ten_to_the_consumer_and_twenty_each_to_the_others(market):
    claim, bond = market.backed(50)
    reservation, opened = market.accept(claim, 10), market.challenge(claim, bond, deposit=1)
    market.now = 7
    with market.gains() as gains:
        market.must(JUDGE, Rule(opened, True))
        assert market.refusal("alice", Release(reservation)) == Refusal.RESERVATION_OVER
        assert market.seal(501) == []
    assert gains == {"alice": 10, "bob": 21, "treasury": 20}
    state, stake = market.view.claim(claim.id, 7).state, market.stake(bond)
    assert (state.falsified_at, state.causes) == (7, (bond.id,))
    assert (stake.broken, stake.slashed, stake.reserved, stake.pool) == (True, 50 * USD, 0, 0)
    assert market.reservation(reservation).status == "Compensated"
    assert market.try_accept(claim, 1) == Refusal.CLAIM_FALSIFIED


@pytest.mark.parametrize(("amount", "reward", "rest"), [(50, 25, 25), (3e-6, 1e-6, 2e-6)])
def test_without_a_live_reservation_the_challenger_gets_half(market, amount, reward, rest):
    claim, bond = market.backed(amount)
    market.accept(claim, 0.000001, until=1)
    market.now = 2
    with market.gains() as gains:
        market.uphold(claim, bond)
    assert gains == {"bob": reward, "treasury": rest}


@pytest.fixture
def degraded(market):
    """A release on its publisher's 150 or an audit's 100, relied on for 100. The first breaks."""
    publisher, auditor = market.bond(150), market.bond(100, owner=AUDITOR)
    audit = market.issue(all_of(SIG, auditor), AUDITOR)
    release = market.issue(all_of(SIG, any_of(publisher, audit)))
    reservation = market.accept(release, 100)
    with market.gains() as gains:
        market.uphold(release, publisher)
    assert gains == {"bob": 45, "treasury": 45}
    assert (market.status(release), market.stake(publisher).pool) == ("Active", 60 * USD)
    assert market.reservation(reservation).status == "Degraded"
    return release, audit, auditor, reservation


@pytest.mark.parametrize("crash", [False, True])
def test_when_the_audit_breaks_too_both_fall_and_both_pools_pay(market, degraded, crash):
    release, audit, auditor, _ = degraded
    market.restart(crash=crash)
    with market.gains() as gains:
        assert fallen(market.uphold(audit, auditor)) == [audit.id, release.id]
    assert gains == {"alice": 60 + 40, "bob": 30, "treasury": 30}


@pytest.mark.parametrize("early", [False, True])
def test_what_a_pool_frees_later_goes_wholly_to_the_treasury(market, degraded, early):
    *_, auditor, reservation = degraded
    with market.gains() as gains:
        market.must("alice", Release(reservation)) if early else market.seal(501)
    assert (gains, market.stake(auditor).reserved) == ({"treasury": 60}, 0)


def test_a_reservation_is_paid_from_the_broken_bond_and_its_other_holds_are_freed(market):
    a, b = market.bonds(50, 50)
    claim = market.issue(all_of(a, b))
    market.accept(claim, 10)
    with market.gains() as gains:
        market.uphold(claim, a)
    assert gains == {"alice": 10, "bob": 20, "treasury": 20}
    assert market.stake(b).free == 50 * USD


def test_shares_round_up_and_a_reservation_gets_at_most_its_value(market):
    bonds = market.bonds(10, 10, 10)
    claim = market.issue(any_of(*bonds))
    market.accept(claim, 10, policy=Policy.standard(3))
    for bond in bonds[:2]:
        market.uphold(claim, bond)
        assert market.stake(bond).pool == 3_333_334
    with market.gains() as gains:
        market.uphold(claim, bonds[2])
    assert gains["alice"] == 10
    assert [market.stake(bond).pool for bond in bonds] == [0, 0, 0]


def test_a_pool_keeps_no_more_than_the_value_for_a_bond_that_is_held_twice(market):
    a, b, c = market.bonds(180, 10, 10)
    claim = market.issue(all_of(any_of(a, b), any_of(a, c)))
    market.accept(claim, 50)
    with market.gains() as gains:
        market.uphold(claim, a)
    assert (market.stake(a).reserved, market.stake(a).pool) == (180 * USD, 50 * USD)
    assert gains == {"bob": 65, "treasury": 65}


def test_reservations_are_paid_in_the_order_of_ids_each_by_its_own_kappa(market):
    claim, bond = market.backed(100)
    other = market.issue(claim, AUDITOR)
    values = {
        market.accept(each, value, policy=Policy.standard(kappa)): value * USD
        for each, value, kappa in ((claim, 1, 1), (other, 2, Fraction(7, 3)), (claim, 3, 5))
    }
    events = [each for each in market.uphold(claim, bond) if isinstance(each, Compensated)]
    assert [(each.reservation, each.amount) for each in events] == sorted(values.items())


def test_an_agents_compensation_goes_to_its_backer(market):
    claim, bond = market.backed(50)
    market.register("agent")
    market.accept(claim, 10, "agent")
    with market.gains() as gains:
        market.uphold(claim, bond)
    assert gains == {"alice": 10, "bob": 20, "treasury": 20}


def test_claims_still_open_to_challenge_fall_in_the_order_of_issue(market):
    a, b = market.bonds(50, 50)
    closed, expired = market.issue(a, valid_for=9), market.issue(a, valid_for=10)
    above = market.issue(expired, AUDITOR)
    challenged = market.issue(all_of(a, b))
    spared = [market.issue(any_of(a, b)), market.issue(b), market.issue(any_of(a, closed))]
    top = market.issue(any_of(above, challenged), AUDITOR)
    market.now = 110
    events = market.uphold(challenged, a)
    assert fallen(events) == [expired.id, above.id, challenged.id, top.id]
    assert [market.status(each) for each in (closed, *spared)] == ["Expired", *["Active"] * 3]
    assert market.view.claim(top.id, 110).state.causes == (above.id, challenged.id)


def test_the_challenged_claim_falls_however_late_the_ruling(market):
    claim, bond = market.backed(50)
    above, opened = market.issue(claim, valid_for=9000), market.challenge(claim, bond)
    market.now = 5000
    market.must(JUDGE, Rule(opened, True))
    assert market.status(claim) == market.status(above) == "Falsified"


def test_every_claim_with_the_atom_beneath_it_is_examined_and_no_other(market):
    a, b, c = market.bonds(50, 50, 50)
    market.uphold(market.issue(c), c)
    either = market.issue(any_of(a, b))
    above, apart = market.issue(all_of(c, either)), market.issue(all_of(c, b))
    assert fallen(market.uphold(either, a)) == [above.id]
    assert market.status(either) == market.status(apart) == "Active"


@pytest.mark.parametrize("group", [And, Or])
def test_sixteen_levels_of_diamonds_decide_reserve_and_fall_at_once(market, group):
    a, b = market.bonds(2**17, 2**17)
    first = level = [market.issue(a), market.issue(b)]
    for _ in range(16):
        level = [market.issue(group(tuple(level)), "alice") for _ in range(2)]
    # Each bond stands 2**15 times beneath the top, and offers each place 4.
    decision = market.decide(level[0], 1)
    expected = {And: (2**17, 2**17, 4), Or: (2**18, 2**33, 2**18)}[group]
    assert (*decision.coc[:2], decision.reservable) == tuple(each * USD for each in expected)
    market.accept(level[0], 2)
    held = {And: 2**17, Or: 2}[group] * USD
    assert market.stake(a).reserved == market.stake(b).reserved == held
    with market.gains() as gains:
        counts = [len(fallen(market.uphold(*each))) for each in zip(first, (a, b), strict=True)]
    assert (counts, gains["alice"]) == ({And: [33, 1], Or: [1, 33]}[group], 2)


def test_an_unfolded_formula_of_255_to_the_16_nodes_is_no_harder(market):
    bond = market.bond(50)
    claim = market.issue(bond)
    for level in range(16):
        claim = market.issue(Or((claim,) * 255), "alice")
        assert market.decide(claim, 1).coc.high == 50 * USD * 255 ** (level + 1)
    assert market.try_accept(claim, 1) == Refusal.BACKING_TOO_LOW
    assert market.try_accept(market.issue(bond), 1) is None
    assert len(fallen(market.uphold(market.issue(bond), bond))) == 19


def test_a_claim_its_reservation_and_an_upheld_ruling_in_one_block(market):
    bond = market.bond(50)
    claim = market.draft(all_of(SIG, bond))
    above = market.draft(all_of(SIG, Reference(claim.id)), AUDITOR)
    opened = challenge_id(claim.id, bond.id, account("bob"), NOWHERE)
    block = [
        market.sign(ISSUER, IssueClaim.of(claim)),
        market.sign(AUDITOR, IssueClaim.of(above)),
        market.sign("alice", Accept(above.id, 10 * USD, 500)),
        market.sign("bob", OpenChallenge(claim.id, bond.id, NOWHERE, USD)),
        market.sign(JUDGE, Rule(opened, True)),
        market.sign("alice", Accept(above.id, USD, 500)),
    ]
    with market.gains() as gains:
        refusals = [outcome.refusal for (outcome,) in market.execute(block, 0)]
    assert refusals == [None] * 5 + [Refusal.CLAIM_FALSIFIED]
    assert gains == {"alice": 10, "bob": 20, "treasury": 20}
