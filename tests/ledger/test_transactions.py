"""Fees, validity, repeats and batches, and bytes that are not quite an envelope."""

import pytest

from sion.ledger.money import USD, format_usd
from sion.ledger.objects import TREASURY
from sion.ledger.operations import Narrow, Register, RotateKeys, SetCard, Transfer
from sion.ledger.outcomes import Result
from sion.ledger.refusals import Refusal
from sion.ledger.transactions import BODY_BYTES_MAX, ChainDomains, fee_for, sign_envelope
from tests.ledger.harness import account, caveats, keys

TIP = Transfer(account("bob"), 1)


@pytest.mark.parametrize(("size", "fee"), [(1024, "0.0011"), (1025, "0.0012")])
def test_the_fee_rises_with_each_kibibyte(ledger, size, fee):
    overhead = len(ledger.transaction("alice", SetCard(bytes(32), "x" * 500)).encode()) - 500
    operation = SetCard(bytes(32), "x" * (size - overhead))
    assert len(ledger.transaction("alice", operation).encode()) == size
    assert format_usd(ledger.run("alice", operation).fee) == format_usd(fee_for(size)) == fee


@pytest.mark.parametrize(("count", "fee"), [(1, 1100), (3, 567), (256, 304)])
def test_a_batch_shares_the_cost_of_its_signature(ledger, count, fee):
    outcomes = ledger.submit(ledger.sign("alice", *[TIP] * count, batched=True))
    assert [each.fee for each in outcomes] == [fee_for(100, count)] * count == [fee] * count
    assert ledger.view.account(TREASURY).balance == count * fee
    assert ledger.balance("alice") == 1000 * USD - count * (fee + 1)


def test_the_faucet_is_free_and_a_first_transaction_pays_for_its_keys(ledger):
    assert ledger.must("faucet", Transfer(account("dave"), USD)).fee == 0
    assert [ledger.must("dave", TIP).fee for _ in range(2)] == [1200, 1100]


def test_members_of_a_batch_end_separately_and_a_failure_keeps_only_its_fee(ledger):
    too_much = Transfer(account("bob"), 2000 * USD)
    first, failed, last = ledger.submit(ledger.sign("alice", TIP, too_much, TIP))
    assert [each.status for each in (first, failed, last)] == ["success", "failed", "success"]
    assert failed.reason == "2000 USD is more than the balance of 999.998865"
    assert ledger.balance("alice") == 1000 * USD - 3 * 567 - 2
    kept = ledger.chain.history.find(failed.digest, ledger.chain.head).result
    assert (kept, kept.events) == (Result(kept.transaction, failed), [])


@pytest.mark.parametrize(
    ("valid_until", "refusal"),
    [(49, Refusal.EXPIRED), (50, None), (1050, None), (1051, Refusal.VALID_TOO_LONG)],
)
def test_a_transaction_is_valid_for_up_to_a_thousand_pulses(ledger, valid_until, refusal):
    ledger.now = 50
    assert ledger.run("alice", TIP, valid_until=valid_until).refusal == refusal


def test_a_digest_runs_once_however_it_is_signed_and_even_after_it_expires(ledger):
    transaction = ledger.transaction("alice", TIP)
    single, batch = (
        sign_envelope(ledger.domains, keys("alice"), [transaction], batched=batched)[0]
        for batched in (False, True)
    )
    first, again = ledger.execute([single, batch], 0)
    ledger.restart()
    ledger.now = 5000
    assert first == again == ledger.submit(single)
    assert ledger.balance("bob") == 1000 * USD + 1


def test_time_never_goes_back_and_an_idle_chain_seals_nothing(ledger):
    ledger.execute([], 7, even_if_empty=True)
    ledger.execute([], 9)
    outcome = ledger.must("alice", TIP)
    assert (outcome.height, outcome.pulse) == (2, 7)


def test_keys_are_judged_at_the_transactions_place_in_its_block(ledger):
    rotation = ledger.sign("alice", RotateKeys(keys("new").public.encoded))
    old, new = (
        [ledger.sign(name, TIP, sender=account("alice")) for _ in range(2)]
        for name in ("alice", "new")
    )
    outcomes = ledger.execute([old[0], new[0], rotation, old[1], new[1]], 0)
    wrong = Refusal.WRONG_KEYS
    assert [each.refusal for (each,) in outcomes] == [None, wrong, None, wrong, None]


def test_the_first_of_several_rejections_wins(ledger):
    ledger.now = 5
    faults = {"valid_until": 4, "sender": account("bob"), "max_fee": 0}
    envelope = ledger.sign("pauper", TIP, **faults)
    seen = [ledger.submit(each)[0].refusal for each in (envelope[:-1], envelope[:-9] + b"x" * 9)]
    for fault in list(faults):
        seen.append(ledger.run("pauper", TIP, **faults).refusal)
        del faults[fault]
    assert [*seen, ledger.run("pauper", TIP).refusal] == [
        Refusal.MALFORMED,
        Refusal.BAD_SIGNATURE,
        Refusal.EXPIRED,
        Refusal.WRONG_KEYS,
        Refusal.FEE_TOO_LOW,
        Refusal.FEE_UNAFFORDABLE,
    ]
    assert ledger.chain.head.height == 0


def rejections(ledger, envelopes):
    """The refusals of envelopes that must leave no trace."""

    def everything():
        return ledger.chain.head, ledger.objects(), (ledger.folder / "blocks.log").read_bytes()

    before = everything()
    outcomes = [each for answer in ledger.execute(envelopes, 0) for each in answer]
    assert {(each.status, each.fee) for each in outcomes} == {("rejected", 0)}
    assert everything() == before
    return {each.refusal for each in outcomes}


def test_every_truncation_is_rejected(ledger):
    register = Register(account("agent"), caveats(), USD)
    whole = ledger.sign("alice", TIP, register, consenters=["agent"], keys=keys("alice").public)
    cuts = [whole[:size] for size in range(len(whole))]
    assert rejections(ledger, [*cuts, whole + b"\0"]) == {Refusal.MALFORMED}
    assert all(each.ok for each in ledger.submit(whole))


def test_an_envelope_altered_at_any_byte_is_rejected(ledger):
    whole = ledger.sign("alice", TIP)
    altered = [
        whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :] for at in range(len(whole))
    ]
    assert Refusal.BAD_SIGNATURE in rejections(ledger, altered)
    assert ledger.submit(whole)[0].ok


def test_an_envelope_for_another_chain_is_rejected(ledger):
    transaction = ledger.transaction("alice", TIP)
    envelope, _ = sign_envelope(ChainDomains(bytes(32)), keys("alice"), [transaction])
    assert rejections(ledger, [envelope]) == {Refusal.BAD_SIGNATURE}


class Spelled:
    """An operation with its payload written out."""

    def __init__(self, code, payload):
        self.code, self.encode = code, lambda: payload


def test_a_signed_payload_that_is_oversized_or_not_canonical_is_rejected(ledger):
    agent, low, high = (b"\xc4\x20" + bytes([number]) * 32 for number in (9, 1, 2))

    def narrow(start=b"\x96", payees=b"\x92" + low + high, limit=b"\5", end=b"\xc0\xc2\xc2"):
        return ledger.sign("alice", Spelled(Narrow.code, start + agent + payees + limit + end))

    misspelled = [
        narrow(start=b"\xdc\0\6"),
        narrow(limit=b"\xcc\5"),
        narrow(limit=b"\xff"),
        narrow(payees=b"\x92" + high + low),
        narrow(payees=b"\x92" + low + low),
        narrow(start=b"\x95", end=b"\xc0\xc2"),
        narrow(start=b"\x97", end=b"\xc0\xc2\xc2\xc0"),
        narrow(start=b"\x97", end=b"\xc0\xc2\xc2" + b"\x91" * 100_000 + b"\xc0"),
        narrow(end=b"\xc0\xc2\xc2\0"),
        ledger.sign("alice", Spelled(SetCard.code, b"\x92" + agent + b"\xa1\xff")),
        ledger.sign("alice", Spelled(SetCard.code, b"\x92" + agent + b"\xda\x08\1" + b"x" * 2049)),
    ]
    assert rejections(ledger, misspelled) == {Refusal.MALFORMED}
    assert rejections(ledger, [narrow(end=bytes(BODY_BYTES_MAX))]) == {Refusal.TOO_LARGE}
    assert ledger.submit(narrow())[0].refusal == Refusal.UNKNOWN_AGENT
