from sion.ledger.assurance.formulas import Atom, Reference, all_of
from sion.ledger.challenges import Challenge, OpenChallenge, Rule
from sion.ledger.money import AMOUNT_MAX
from sion.ledger.refusals import Refusal
from tests.ledger.market import AUDITOR, ISSUER, JUDGE, NOWHERE, TEE


def challenge(market, claim, atom, deposit=1, by="bob", evidence=NOWHERE):
    return market.refusal(by, OpenChallenge(claim.id, atom.id, evidence, deposit))


def status(market, identifier):
    return market.view.load(Challenge, identifier).status


def test_a_challenge_is_of_an_unbroken_bond_that_the_claim_itself_names(market):
    a, b = market.bonds(5, 5)
    claim = market.issue(all_of(TEE, a, market.issue(b)))
    for atom in (TEE, b, Atom(NOWHERE)):
        assert challenge(market, claim, atom) == Refusal.ATOM_NOT_DIRECT
    assert challenge(market, Reference(NOWHERE), a) == Refusal.UNKNOWN_CLAIM
    assert challenge(market, market.issue(a, adjudicator=None), a) == Refusal.NO_ADJUDICATOR
    assert challenge(market, claim, a, AMOUNT_MAX) == Refusal.INSUFFICIENT_BALANCE
    market.uphold(claim, a)
    assert challenge(market, claim, a) == Refusal.BOND_BROKEN


def test_a_challenge_comes_once_and_within_the_challenge_period(market):
    claim, bond = market.backed(50)
    market.now = 1100
    assert challenge(market, claim, bond) is None
    assert challenge(market, claim, bond, deposit=2) == Refusal.DUPLICATE_CHALLENGE
    assert challenge(market, claim, bond, by="alice") is None
    assert challenge(market, claim, bond, evidence=bytes(32)) is None
    market.now = 1101
    assert challenge(market, claim, bond, by=AUDITOR) == Refusal.CHALLENGE_TOO_LATE


def test_the_adjudicator_rules_once_and_a_rejected_deposit_goes_to_the_bonds_owner(market):
    claim, bond = market.backed(50)
    with market.gains() as gains:
        opened = market.challenge(claim, bond, deposit=3)
        assert market.refusal(JUDGE, Rule(NOWHERE, False)) == Refusal.UNKNOWN_CHALLENGE
        assert market.refusal(ISSUER, Rule(opened, False)) == Refusal.NOT_THE_ADJUDICATOR
        market.must(JUDGE, Rule(opened, False))
        assert market.refusal(JUDGE, Rule(opened, True)) == Refusal.CHALLENGE_OVER
        assert market.seal(100_000) == []
    assert gains == {"bob": -3, ISSUER: 3}
    assert (status(market, opened), market.stake(bond).broken) == ("Rejected", False)


def test_a_broken_adjudicator_cannot_rule(market):
    court = market.adjudicator(500, owner=AUDITOR)
    opened = market.challenge(*market.backed(50, adjudicator=court))
    market.uphold(market.issue(Atom(court), AUDITOR), Atom(court))
    assert market.refusal(AUDITOR, Rule(opened, True)) == Refusal.BOND_BROKEN


def test_a_challenge_lapses_after_100000_pulses_and_the_deposit_returns(market):
    claim, bond = market.backed(50)
    market.now = 5
    ruled, ignored = market.challenge(claim, bond), market.challenge(claim, bond, deposit=3)
    market.now = 100_004
    market.must(JUDGE, Rule(ruled, False))
    market.now = 100_005
    with market.gains() as gains:
        assert market.refusal(JUDGE, Rule(ignored, True)) == Refusal.CHALLENGE_OVER
    assert (gains, status(market, ignored)) == ({"bob": 3}, "Lapsed")
    assert market.stake(bond).open_challenges == 0


def test_upholding_a_challenge_of_a_bond_that_broke_meanwhile_only_returns_the_deposit(market):
    claim, bond = market.backed(50)
    slower = market.challenge(claim, bond, deposit=3, by="alice")
    market.uphold(claim, bond)
    with market.gains() as gains:
        market.must(JUDGE, Rule(slower, True))
    assert (gains, status(market, slower)) == ({"alice": 3}, "Upheld")
