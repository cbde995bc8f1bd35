import pytest

from sion.ledger.assurance.formulas import Atom, AtomClass, all_of, atom_id
from sion.ledger.bonds import PostBond, WithdrawBond
from sion.ledger.challenges import Rule
from sion.ledger.fields import InvalidOperation
from sion.ledger.money import AMOUNT_MAX, USD
from sion.ledger.operations import Register
from sion.ledger.refusals import Refusal
from tests.ledger.harness import account, caveats
from tests.ledger.market import AUDITOR, ISSUER, JUDGE, SIG, usd


def withdraw(market, amount, label="a", owner=ISSUER):
    return market.refusal(owner, WithdrawBond(label, usd(amount)))


@pytest.mark.parametrize(
    ("atom_class", "label", "cost"),
    [
        (AtomClass.CRYPTOGRAPHIC, "blake3", 0),
        (AtomClass.CRYPTOGRAPHIC, "sha2-256", 0),
        (AtomClass.CRYPTOGRAPHIC, "module-lattice", 0),
        (AtomClass.SPECIFICATION, "specification", 0),
        (AtomClass.HARDWARE, "tee:amd-sev-snp", 1000 * USD),
        (AtomClass.HARDWARE, "tee:intel-tdx", 1000 * USD),
    ],
)
def test_genesis_registers_atoms_without_bonds(ledger, atom_class, label, cost):
    atom = ledger.view.atom(atom_id(atom_class, label))
    assert (atom.cost, atom.bond, atom.broken) == (cost, None, False)


def test_posting_again_tops_up(market):
    with market.gains() as gains:
        bond = market.bond(20)
        assert market.bond(5) == bond
    assert bond.id == atom_id(AtomClass.ECONOMIC, f"bond:{account(ISSUER).hex()}:a")
    assert (market.stake(bond).amount, gains) == (25 * USD, {ISSUER: -25})


def test_posting_needs_dual_keys_and_the_money_and_the_labels_own_class(market):
    assert market.refusal("alice", PostBond("a", 1)) == Refusal.BOND_NEEDS_DUAL_KEYS
    assert market.refusal(ISSUER, PostBond("a", AMOUNT_MAX)) == Refusal.INSUFFICIENT_BALANCE
    market.must(ISSUER, PostBond("a", 1, AtomClass.INSTITUTIONAL))
    assert market.refusal(ISSUER, PostBond("a", 1)) == Refusal.BOND_CLASS_DIFFERS
    assert withdraw(market, 0.000001) is None
    assert withdraw(market, 1, "b") == Refusal.UNKNOWN_BOND


def test_a_label_and_a_class_have_limits(market):
    market.bond(1, "~" * 128)
    for label in ("", "~" * 129, "a b", "é"):
        with pytest.raises(InvalidOperation, match="visible ASCII"):
            PostBond(label, 1)
    with pytest.raises(InvalidOperation, match="class"):
        PostBond("a", 1, AtomClass.CRYPTOGRAPHIC)


def test_only_registering_makes_a_charters_bond_and_receipts_do_not_lock_it(market):
    operation = Register(account("agent"), caveats(), 100 * USD, 20 * USD)
    market.must(ISSUER, operation, consenters=["agent"])
    label = f"charter:{market.agent_of('agent').hex()}"
    assert market.refusal(AUDITOR, PostBond(label, 1)) == Refusal.UNKNOWN_BOND
    assert market.bond(1, label).id == market.agent("agent").charter.atom
    assert withdraw(market, 21, label) is None


def test_a_broken_bond_takes_no_more_and_gives_nothing_back(market):
    market.uphold(*market.backed(50))
    assert market.refusal(ISSUER, PostBond("a", 1)) == Refusal.BOND_BROKEN
    market.now = 2000
    assert withdraw(market, 0.000001) == Refusal.BOND_NOT_FREE


def test_only_the_owners_claims_lock_a_bond_through_their_challenge_period(market):
    claim, bond = market.backed(50)
    market.issue(bond, valid_for=1)
    market.issue(claim, AUDITOR, valid_for=50_000)
    market.now = 1100
    assert withdraw(market, 1) == Refusal.BOND_LOCKED
    market.now = 1101
    assert withdraw(market, 50.000001) == Refusal.BOND_NOT_FREE
    with market.gains() as gains:
        assert withdraw(market, 50) is None
    assert gains == {ISSUER: 50}


def test_each_open_challenge_holds_the_bond(market):
    claim, bond = market.backed(50)
    challenges = [market.challenge(claim, bond) for _ in range(2)]
    market.now = 5000
    for challenge in challenges:
        assert withdraw(market, 1) == Refusal.BOND_CHALLENGED
        market.must(JUDGE, Rule(challenge, False))
    assert withdraw(market, 50) is None


def test_an_adjudicator_gives_ten_thousand_pulses_of_notice(market):
    def taken(amount):
        with market.gains() as gains:
            assert withdraw(market, amount, "adjudicator", JUDGE) is None
        return gains.get(JUDGE, 0)

    assert taken(100) == 0
    market.now = 9_999
    assert withdraw(market, 100, "adjudicator", JUDGE) == Refusal.NOTICE_RUNNING
    market.now = 10_000
    assert (taken(100), taken(100)) == (100, 0)
    market.now = 20_000
    assert taken(101) == 0  # more than the notice named, so it starts again
    assert withdraw(market, 1, "adjudicator", JUDGE) == Refusal.NOTICE_RUNNING


def test_nobody_adjudicates_their_own_claim(market):
    assert market.try_issue(SIG, JUDGE) == Refusal.OWN_ADJUDICATOR
    assert market.try_issue(all_of(SIG, Atom(market.judge)), JUDGE, adjudicator=None) is None


def test_an_agent_bonds_its_own_balance_and_never_its_budget(market):
    market.register("dual agent")
    assert market.refusal("dual agent", PostBond("a", USD)) == Refusal.INSUFFICIENT_BALANCE
    market.bond(0.5, owner="dual agent")
    assert market.agent("dual agent").allotment.remaining == 100 * USD
