"""Alice backs `top`, which spawned `middle`, which spawned `leaf`."""

import pytest

from sion.ledger.money import USD
from sion.ledger.operations import Narrow, Reclaim, Resume, Revoke, Suspend
from sion.ledger.refusals import Refusal


@pytest.fixture
def tree(ledger):
    return (
        ledger.register("top"),
        ledger.spawn("top", "middle", 20 * USD, rate=USD // 50),
        ledger.spawn("middle", "leaf", 10 * USD, rate=USD // 100),
    )


def test_a_suspension_stops_the_subtree_and_its_oversight(ledger, tree):
    _, middle, leaf = tree
    for name in ("middle", "leaf", "bob"):
        assert ledger.run(name, Suspend(middle)).refusal == Refusal.NOT_AN_OVERSEER
    ledger.must("top", Suspend(middle))
    assert ledger.pay("leaf", 1).refusal == Refusal.CHARTER_SUSPENDED
    assert ledger.run("middle", Revoke(leaf)).refusal == Refusal.NOT_AN_OVERSEER
    assert ledger.pay("top", 1).ok
    ledger.must("top", Resume(middle))
    assert ledger.pay("leaf", 1).ok
    assert ledger.run("top", Resume(middle)).refusal == Refusal.NOT_SUSPENDED


@pytest.mark.parametrize("order", [("top", "middle"), ("middle", "top")])
def test_only_the_highest_suspender_with_standing_or_the_backer_resumes(ledger, tree, order):
    top, _, leaf = tree
    for name in order:
        ledger.must(name, Suspend(leaf))
    assert ledger.run("middle", Resume(leaf)).refusal == Refusal.NOT_THE_SUSPENDER
    ledger.must("alice", Suspend(top))
    assert ledger.run("top", Resume(leaf)).refusal == Refusal.NOT_THE_SUSPENDER
    ledger.must("alice", Resume(leaf))


def test_a_revocation_is_for_good_and_outranks_a_nearer_suspension(ledger, tree):
    _, middle, leaf = tree
    ledger.must("top", Suspend(leaf))
    ledger.must("middle", Revoke(middle))
    assert ledger.pay("leaf", 1).refusal == Refusal.CHARTER_REVOKED
    assert ledger.run("alice", Resume(middle)).refusal == Refusal.CHARTER_REVOKED


def test_a_narrowing_binds_the_subtree_and_only_the_backer_loosens_it(ledger, tree):
    top, *_ = tree
    ledger.must("top", Narrow(top, max_per_payment=USD))
    assert ledger.pay("leaf", 2 * USD).refusal == Refusal.ABOVE_PAYMENT_LIMIT
    for looser in (Narrow(top, max_per_payment=USD + 1), Narrow(top, lift=True)):
        assert ledger.run("top", looser).refusal == Refusal.ONLY_BACKER_LOOSENS
    ledger.must("alice", Narrow(top, lift=True))
    assert ledger.pay("leaf", 2 * USD).ok


def test_reclaiming_refills_both_buckets_at_their_old_rates_and_joins_them(ledger, tree):
    *_, leaf = tree
    assert ledger.pay("leaf", 4 * USD).ok
    assert ledger.pay("middle", USD // 2).ok
    ledger.must("middle", Suspend(leaf))
    assert ledger.run("top", Reclaim(leaf)).refusal == Refusal.NOT_PRINCIPAL_OR_BACKER
    assert ledger.run("middle", Reclaim(leaf)).refusal == Refusal.STILL_LIVE
    ledger.must("middle", Revoke(leaf))
    ledger.now = 100
    ledger.must("middle", Reclaim(leaf))
    held = ledger.agent("middle").allotment
    assert (held.remaining, held.burst, held.rate) == (15_500_000, 20 * USD, USD // 50)
    assert held.tokens == (10 + 7) * USD
    assert ledger.run("middle", Reclaim(leaf)).refusal == Refusal.ALREADY_RECLAIMED


def test_the_backer_gets_the_remainder_if_the_parent_lacks_standing(ledger, tree):
    _, middle, leaf = tree
    ledger.must("top", Revoke(middle))
    before = ledger.balance("alice")
    fee = ledger.must("alice", Reclaim(leaf)).fee
    assert ledger.balance("alice") == before + 10 * USD - fee


def test_a_keyless_childs_fee_money_returns_to_its_signer(ledger, tree):
    keyless, _ = ledger.spawn_keyless("top", fee_money=5000)
    ledger.must("alice", Revoke(keyless))
    before = ledger.balance("top")
    ledger.must("alice", Reclaim(keyless))
    assert ledger.balance("top") == before + 5000
