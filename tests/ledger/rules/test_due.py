from sion.ledger.challenges import Rule
from sion.ledger.deals import AcceptDeal, Deal, DealTerms, PostDeal, deal_id
from sion.ledger.objects import TREASURY
from sion.ledger.operations import Transfer
from sion.ledger.refusals import Refusal
from sion.ledger.reservations import Accept, reservation_id
from sion.ledger.schedule import ProcessDue
from tests.ledger.harness import account
from tests.ledger.market import JUDGE, NOWHERE


def crowd(market, claim, untils):
    """Reservations of a micro-USD, in the order in which they fall due."""
    accepts = [Accept(claim.id, 1, until, nonce=b"%d" % at) for at, until in enumerate(untils)]
    market.must_all("alice", accepts)
    due = ((each.until, reservation_id(claim.id, account("alice"), each.nonce)) for each in accepts)
    return [identifier for _, identifier in sorted(due)]


def test_nobody_can_submit_the_ledgers_own_transaction(ledger):
    due, transfer = ProcessDue(NOWHERE), Transfer(account("bob"), 1)
    for envelope in (
        ledger.sign("alice", due),
        ledger.sign("alice", due, sender=TREASURY),
        ledger.sign("alice", transfer, due),
    ):
        assert {each.refusal for each in ledger.submit(envelope)} == {Refusal.UNKNOWN_OPERATION}
    assert ledger.chain.head.height == 0


def test_what_fell_due_is_a_blocks_first_transaction_and_pays_no_fee(market):
    claim, _ = market.backed(50)
    market.accept(claim, 1, until=5)
    market.now = 6
    outcome = market.must("alice", Transfer(account("bob"), 1))
    due, transfer = market.last_block()
    assert (due.transaction.sender, due.outcome.fee, outcome.index) == (TREASURY, 0, 1)
    assert [event.kind for event in due.events] == ["reservation.released"]
    assert transfer.outcome == outcome


def test_a_block_takes_1024_in_order_of_pulse_and_id_and_a_restart_loses_none(market):
    claim, bond = market.backed(50)
    order = crowd(market, claim, [12, 10, 11] * 700)
    released = []
    for count, crash in ((1024, True), (1024, False), (52, True), (0, False)):
        events = market.seal(20)
        assert len(events) == count
        released += [event.reservation for event in events]
        market.restart(crash=crash)
    assert (released, market.stake(bond).reserved) == (order, 0)


def test_what_waits_its_turn_is_over_all_the_same(market):
    claim, bond = market.backed(50, valid_for=200_000)
    overdue = market.challenge(claim, bond)
    crowd(market, claim, [99_998] * 2050)
    market.now = 1
    ruled = market.challenge(claim, bond)
    market.now = 100_000
    with market.gains() as gains:
        assert market.refusal(JUDGE, Rule(overdue, True)) == Refusal.CHALLENGE_OVER
        market.must(JUDGE, Rule(ruled, True))
        assert len(market.seal(100_000)) == 2 + 2 + 1
    assert "alice" not in gains
    assert market.stake(bond).money == 0


def test_expiries_never_delay_a_storage_round(market):
    claim, _ = market.backed(50)
    crowd(market, claim, [5] * 1025)
    posted = market.must("alice", PostDeal(DealTerms(NOWHERE, 1, 1, 2, 9), account("bob")))
    market.must("bob", AcceptDeal(deal_id(posted.digest)))
    assert [event.kind for event in market.seal(8)[1023:]] == [
        "reservation.released",
        "storage.round",
    ]


def test_more_than_1024_rounds_that_begin_together_all_open(market):
    post = PostDeal(DealTerms(NOWHERE, 1, 1, 2, 9), account("bob"))
    deals = [deal_id(each.digest) for each in market.must_all("alice", [post] * 1030)]
    market.must_all("bob", list(map(AcceptDeal, deals)))
    assert (len(market.seal(8)), market.chain.next_round) == (1024, 8)
    market.restart(crash=True)
    assert (len(market.seal(8)), market.chain.next_round) == (6, 24)
    assert {market.view.load(Deal, each).opened for each in deals} == {1}


def test_one_ruling_compensates_more_reservations_than_a_block_would_release(market):
    claim, bond = market.backed(50)
    crowd(market, claim, [50] * 1100)
    with market.gains() as gains:
        market.uphold(claim, bond)
    assert gains["alice"] == 0.0011
