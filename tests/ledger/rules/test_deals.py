"""Unless a test says otherwise, Alice posts 6 rounds of 16 at 0.5, and Bob puts up 3."""

import pytest
from msgspec.structs import replace

from sion.crypto import merkle
from sion.crypto.hashing import Domain
from sion.ledger.deals import (
    AcceptDeal,
    CloseDeal,
    Deal,
    DealTerms,
    LeafProof,
    PostDeal,
    ProveStorage,
    RoundProof,
    SettleDeal,
)
from sion.ledger.fields import InvalidOperation
from sion.ledger.money import AMOUNT_MAX, USD
from sion.ledger.operations import Revoke
from sion.ledger.refusals import Refusal
from tests.ledger.harness import account
from tests.ledger.market import AUDITOR, NOWHERE, ids

LEAVES = [bytes([number]) * 4096 for number in range(10)] + [b"the end"]
TREE = merkle.Tree(LEAVES)
TERMS = DealTerms(TREE.root, TREE.size, USD // 2, 6, accept_by=16, collateral=3 * USD)
BOB = account("bob")


def post(market, provider=BOB, client="alice", agent=None, **changes):
    return market.event(client, PostDeal(replace(TERMS, **changes), provider, agent)).deal


def accepted(market, **changes):
    market.now = 11
    deal = post(market, **changes)
    market.must("bob", AcceptDeal(deal))
    return deal


def proof(market, deal):
    record = market.view.load(Deal, deal)
    leaves = record.challenged_leaves()
    shown = (LeafProof(LEAVES[at], tuple(TREE.inclusion_proof(at))) for at in leaves)
    return RoundProof(deal, record.round, tuple(shown))


def prove(market, *proofs, by="bob"):
    return market.refusal(by, ProveStorage(proofs))


def run_rounds(market, deal, rounds):
    """For each round, `p` if it is proven, `m` if it is missed and `-` if it has no block."""
    for number, kind in enumerate(rounds):
        if kind != "-":
            market.seal(16 + 16 * number)
        if kind == "p":
            assert prove(market, proof(market, deal)) is None


def close(market, deal, pulse, by="alice"):
    market.now = pulse
    with market.gains() as gains:
        refusal = market.refusal(by, CloseDeal(deal))
    return refusal or gains


@pytest.mark.parametrize(("now", "start", "end"), [(11, 16, 112), (15, 16, 112), (16, 24, 120)])
def test_a_deal_starts_at_the_first_multiple_of_eight_after_it_is_accepted(market, now, start, end):
    with market.gains() as gains:
        deal = post(market)
        market.now = now
        event = market.event("bob", AcceptDeal(deal))
    assert (event.start, event.end, market.chain.next_round) == (start, end, start)
    assert gains == {"alice": -3, "bob": -3}


@pytest.mark.parametrize(
    ("rounds", "by", "gains"),
    [
        ("pppppp", "bob", {"bob": 6}),
        ("pmppmp", "alice", {"bob": 4, "alice": 1, "treasury": 1}),
        ("p-pp-p", "bob", {"bob": 5, "alice": 1}),
        ("p--m--", "bob", {"bob": 3, "alice": 2.5, "treasury": 0.5}),
        ("------", "alice", {"bob": 3, "alice": 3}),
        ("mmmmmm", "bob", {"alice": 3, "treasury": 3}),
    ],
)
def test_closing_after_the_end_pays_proven_rounds_and_forfeits_missed_ones(
    market, rounds, by, gains
):
    deal = accepted(market)
    run_rounds(market, deal, rounds)
    assert close(market, deal, 112, AUDITOR) == Refusal.NOT_A_PARTY
    assert close(market, deal, 112, by) == gains
    assert close(market, deal, 112, by) == Refusal.DEAL_CLOSED
    assert market.refusal("bob", SettleDeal(deal)) == Refusal.DEAL_NOT_ACTIVE


@pytest.mark.parametrize(
    ("rounds", "abandoned_at", "gains"),
    [
        ("pmmm", 80, {"bob": 0.5, "alice": 2.5, "treasury": 3}),
        ("mmm", 64, {"alice": 3, "treasury": 3}),
        ("pm-mm", 96, {"bob": 0.5, "alice": 2.5, "treasury": 3}),
    ],
)
def test_three_rounds_missed_in_a_row_forfeit_everything(market, rounds, abandoned_at, gains):
    deal = accepted(market)
    run_rounds(market, deal, rounds)
    assert close(market, deal, abandoned_at - 1) == Refusal.DEAL_RUNNING
    assert close(market, deal, abandoned_at, "bob") == Refusal.NOT_A_PARTY
    assert close(market, deal, abandoned_at) == gains
    assert (market.seal(111), market.chain.next_round) == ([], None)


def test_a_proof_before_the_client_closes_saves_the_deal_which_then_runs_to_its_end(market):
    deal = accepted(market)
    run_rounds(market, deal, "mmmmp")
    assert close(market, deal, 111) == Refusal.DEAL_RUNNING
    assert close(market, deal, 111, "bob") == Refusal.NOT_A_PARTY


def test_only_the_named_provider_accepts_once_and_in_time(market):
    named, anyones, late = post(market), post(market, None), post(market)
    dear = post(market, collateral=AMOUNT_MAX)
    market.now = 16
    assert market.refusal("bob", AcceptDeal(NOWHERE)) == Refusal.UNKNOWN_DEAL
    assert market.refusal(AUDITOR, AcceptDeal(named)) == Refusal.NOT_THE_PROVIDER
    assert market.refusal("bob", AcceptDeal(dear)) == Refusal.INSUFFICIENT_BALANCE
    market.must(AUDITOR, AcceptDeal(anyones))
    assert market.refusal("bob", AcceptDeal(anyones)) == Refusal.DEAL_NOT_OPEN
    market.now = 17
    assert market.refusal("bob", AcceptDeal(late)) == Refusal.ACCEPT_TOO_LATE


def test_the_client_closes_an_open_deal_for_a_full_refund(market):
    deal = post(market)
    assert close(market, deal, 0, "bob") == Refusal.NOT_A_PARTY
    assert close(market, deal, 0) == {"alice": 3}
    assert market.refusal("bob", AcceptDeal(deal)) == Refusal.DEAL_NOT_OPEN


def test_a_rounds_leaves_come_from_the_beacon_of_its_first_block(market):
    deal = accepted(market, challenges=16)
    market.seal(37)
    seed = Domain("storage seed").digest(deal + market.chain.head.beacon)
    market.seal(38)
    prefix, leaf = seed + (1).to_bytes(8, "little"), Domain("storage challenge")
    expected = [int.from_bytes(leaf.digest(prefix + bytes([k]))[:8]) % 11 for k in range(16)]
    assert market.view.load(Deal, deal).challenged_leaves() == expected


def test_the_provider_proves_the_current_round_once_with_every_leaf(market):
    deal = accepted(market)
    early = RoundProof(deal, 0, (LeafProof(b"", ()),))
    assert prove(market, early) == Refusal.WRONG_ROUND
    market.seal(16)
    good = proof(market, deal)
    *others, last = good.leaves
    for leaves in (
        others,
        (*good.leaves, last),
        (*others, replace(last, leaf=last.leaf[:-1])),
        (*others, replace(last, path=last.path[:-1])),
        (*others, replace(last, path=(NOWHERE,) * 41)),
    ):
        assert prove(market, replace(good, leaves=tuple(leaves))) == Refusal.BAD_STORAGE_PROOF
    assert prove(market, good, by="alice") == Refusal.NOT_THE_PROVIDER
    assert prove(market, replace(good, round=1)) == Refusal.WRONG_ROUND
    assert prove(market, good, good) == Refusal.ROUND_PROVEN
    market.now = 31
    assert (prove(market, good), prove(market, good)) == (None, Refusal.ROUND_PROVEN)
    market.seal(96)
    final = proof(market, deal)
    assert prove(market, good) == Refusal.WRONG_ROUND
    market.now = 112
    assert prove(market, final) == Refusal.WRONG_ROUND


def test_a_transaction_proves_at_most_64_leaves(market):
    deals = [accepted(market, challenges=count) for count in (16, 16, 16, 16, 1)]
    market.seal(16)
    proofs = [proof(market, deal) for deal in deals]
    with pytest.raises(InvalidOperation, match="1 to 64, not 65"):
        prove(market, *proofs)
    assert prove(market, *proofs[:4]) is None


def test_settling_collects_each_proven_round_once(market):
    deal = accepted(market)
    assert market.refusal("bob", SettleDeal(deal)) == Refusal.NOTHING_TO_COLLECT
    run_rounds(market, deal, "pmp")
    with market.gains() as gains:
        assert market.refusal("alice", SettleDeal(deal)) == Refusal.NOT_THE_PROVIDER
        market.must("bob", SettleDeal(deal))
        assert market.refusal("bob", SettleDeal(deal)) == Refusal.NOTHING_TO_COLLECT
    assert gains == {"bob": 1}
    run_rounds(market, deal, "---ppp")
    assert close(market, deal, 112) == {"bob": 1.5 + 2.5, "alice": 0.5, "treasury": 0.5}


def test_an_agents_escrow_passes_its_charter_and_returns_to_its_backer(market):
    agent = market.register("agent", payees=ids("bob"), max_per_payment=3 * USD)
    for refusal, operation in (
        (Refusal.OWN_BALANCE_RESTRICTED, PostDeal(replace(TERMS, price=1), BOB)),
        (Refusal.PAYEE_NOT_ALLOWED, PostDeal(TERMS, None, agent)),
        (Refusal.ABOVE_PAYMENT_LIMIT, PostDeal(replace(TERMS, rounds=7), BOB, agent)),
    ):
        assert market.refusal("agent", operation) == refusal
    first, second = (post(market, BOB, "agent", agent) for _ in range(2))
    assert close(market, first, 0, "agent") == {"alice": 3}
    market.must("alice", Revoke(agent))
    assert close(market, second, 0) == {"alice": 3}
    assert market.agent("agent").allotment.remaining == 94 * USD


def test_an_agent_provides_only_without_collateral(market):
    market.register("agent")
    secured, free = (post(market, account("agent"), collateral=each) for each in (1, 0))
    assert market.refusal("agent", AcceptDeal(secured)) == Refusal.OWN_BALANCE_RESTRICTED
    market.must("agent", AcceptDeal(free))


@pytest.mark.parametrize(
    ("field", "within", "past"),
    [
        ("challenges", (1, 16), (0, 17)),
        ("round_length", (8, 100_000), (0, 12, 100_008)),
        ("locator", ("", "é" * 128), ("é" * 128 + "x",)),
        ("leaves", (1, 2**40), (0, 2**40 + 1)),
        ("rounds", (1, 10**6), (0, 10**6 + 1)),
        ("price", (1,), (0, AMOUNT_MAX)),
        ("collateral", (1,), (0,)),
    ],
)
def test_the_limits_of_an_open_deal(market, field, within, past):
    for value in within:
        accepted(market, provider=None, **{field: value})
    assert len(market.seal(16)) == len(within)
    for value in past:
        with pytest.raises(InvalidOperation):
            post(market, None, **{field: value})


def test_a_leaf_has_at_most_4096_bytes():
    with pytest.raises(InvalidOperation, match="0 to 4096, not 4097"):
        LeafProof(bytes(4097), ())
