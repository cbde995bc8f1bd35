import pytest

from sion.ledger.assurance.formulas import Reference, all_of, any_of
from sion.ledger.assurance.policies import Policy
from sion.ledger.fields import PULSE_MAX
from sion.ledger.money import USD
from sion.ledger.refusals import Refusal
from sion.ledger.reservations import Accept, Release, reservation_id
from tests.ledger.harness import account
from tests.ledger.market import AUDITOR, NOWHERE, SIG


def reserved(market, bonds):
    return [market.stake(bond).reserved / USD for bond in bonds]


def test_ten_on_a_bond_of_fifty_reserves_twenty_and_leaves_thirty(market):
    claim, bond = market.backed(50)
    market.accept(claim, 10)
    assert reserved(market, [bond]) == [20]
    other = market.issue(bond)
    assert market.decide(other, 1).reservable == 30 * USD
    assert market.try_accept(other, 15.000001) == Refusal.BACKING_TOO_LOW
    assert market.try_accept(other, 15) is None


@pytest.mark.parametrize(
    ("amounts", "value", "holds"),
    [
        ((150, 100), 100, [120, 80]),
        ((20_000,) * 3, 25_000, [16_666.666668, 16_666.666666, 16_666.666666]),
        ((10, 30, 30), 30, [8.571428, 25.714287, 25.714285]),
        # The remainder is more than the roomiest branch has left.
        ((0.000001,) * 3, 0.000001, [0.000001, 0.000001, 0]),
    ],
)
def test_an_or_splits_in_proportion_and_cannot_be_reserved_twice(market, amounts, value, holds):
    bonds = market.bonds(*amounts)
    claim = market.issue(any_of(*bonds))
    market.accept(claim, value)
    assert reserved(market, bonds) == holds
    assert market.try_accept(claim, value) == Refusal.BACKING_TOO_LOW


def test_a_repeated_bond_offers_each_place_an_equal_share(market):
    a, b, c = market.bonds(100, 100, 100)
    claim = market.issue(all_of(any_of(a, b), any_of(a, c)))
    decision = market.decide(claim, 75)
    assert (decision.coc.low, decision.reservable) == (200 * USD, 150 * USD)
    assert market.try_accept(claim, 75.000001) == Refusal.BACKING_TOO_LOW
    market.accept(claim, 75)
    assert reserved(market, [a, b, c]) == [100, 100, 100]


def test_each_part_of_an_and_carries_the_whole_amount(market):
    a, b = market.bonds(30, 100)
    claim = market.issue(all_of(SIG, a, b))
    assert market.decide(claim, 1).reservable == 30 * USD
    market.accept(claim, 10)
    assert reserved(market, [a, b]) == [20, 20]


def test_an_or_gives_everything_to_a_trusted_branch_which_records_nothing(market):
    a, b = market.bonds(100, 100)
    reservation = market.accept(market.issue(any_of(a, b)), 500, policy=Policy(trusted=(b.id,)))
    assert (market.reservation(reservation).holds, reserved(market, [a, b])) == ((), [0, 0])


def test_a_reservation_ends_with_the_first_challenge_period_that_it_goes_through(market):
    audit = market.issue(market.bond(100, owner=AUDITOR), AUDITOR, valid_for=50)
    own = market.bond(100)
    claim = market.issue(any_of(own, audit))
    assert market.reservation(market.accept(claim, 1, until=149)).until == 149
    assert market.reservation(market.accept(claim, 1, until=PULSE_MAX)).until == 150
    around = Policy(trusted=(own.id,))
    assert market.reservation(market.accept(claim, 1, until=5000, policy=around)).until == 1100


def test_accepting_needs_a_known_claim_a_later_pulse_and_a_new_nonce(market):
    claim, _ = market.backed(50)
    market.now = 9
    assert market.refusal("alice", Accept(claim.id, 1, 9)) == Refusal.DEADLINE_NOT_AHEAD
    assert market.try_accept(Reference(NOWHERE), 1) == Refusal.UNKNOWN_CLAIM
    first = market.accept(claim, 1, until=10, nonce=b"n")
    assert first == reservation_id(claim.id, account("alice"), b"n")
    assert market.accept(claim, 1, "bob", nonce=b"n") != first
    market.now = 11
    assert market.try_accept(claim, 1, nonce=b"n") == Refusal.DUPLICATE_RESERVATION
    # As long as a task's id, it could take the place of that task's reservation.
    assert market.try_accept(claim, 1, nonce=bytes(32)) == Refusal.MALFORMED


def test_only_the_consumer_releases_and_only_once(market):
    claim, bond = market.backed(50)
    reservation, _ = market.accept(claim, 10), market.accept(claim, 1, until=900)
    assert market.refusal("bob", Release(reservation)) == Refusal.NOT_THE_CONSUMER
    assert market.refusal("alice", Release(NOWHERE)) == Refusal.UNKNOWN_RESERVATION
    market.must("alice", Release(reservation))
    assert market.refusal("alice", Release(reservation)) == Refusal.RESERVATION_OVER
    assert market.seal(501) == []
    assert reserved(market, [bond]) == [2]


def test_a_reservation_is_released_before_the_first_transaction_after_its_last_pulse(market):
    claim, bond = market.backed(50)
    reservation = market.accept(claim, 25, until=10)
    market.now = 10
    assert market.try_accept(claim, 1) == Refusal.BACKING_TOO_LOW
    market.now = 11
    assert market.try_accept(claim, 1) is None
    assert (market.reservation(reservation).status, reserved(market, [bond])) == ("Released", [2])
