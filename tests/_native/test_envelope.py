"""The native reader against the model's, which is plain Python."""

from itertools import product
from random import Random

import pytest

from sion._native.envelope import Decoder
from sion.crypto.keys import ACCOUNT
from sion.ledger.catalog import OPERATIONS
from sion.ledger.money import AMOUNT_MAX
from sion.ledger.operations import PURPOSE_BYTES_MAX, Pay, Suspend, Transfer
from sion.ledger.refusals import Refusal
from sion.ledger.transactions import BODY_BYTES_MAX, ChainDomains, Transaction, frame, sign_envelope
from tests.ledger.harness import account, keys
from tests.ledger.model.envelopes import read_envelope
from tests.ledger.model.ids import merkle_root
from tests.ledger.model.world import Refused

DOMAINS = ChainDomains(bytes(32))
DECODER = Decoder(
    DOMAINS.transaction.key, ACCOUNT.key, {each.label: each.value for each in Refusal}, OPERATIONS
)
ALICE, BOB = account("alice"), account("bob")


def transaction(operation, **fields):
    return Transaction(ALICE, operation, 20, 2000, nonce=bytes(16), **fields)


PAY = transaction(Pay(BOB, BOB, 1)).encode()


def unsigned(*bodies):
    start = bytes([1, len(bodies) > 1]) + len(bodies).to_bytes(2, "little") + ALICE + b"\1"
    return start + frame(bodies) + bytes(2420)


def codes(*envelopes):
    return [each.code for each in DECODER.decode(list(envelopes))]


def native(raw):
    (envelope,) = DECODER.decode([raw])
    if envelope.code:
        return None
    try:
        for code, payload, _ in envelope.foreign:
            OPERATIONS[code].decode(payload)
    except ValueError:
        return None
    return envelope.signer, len(envelope), envelope.message, envelope.signature, envelope.consents


def plain(raw):
    try:
        envelope = read_envelope(raw, DOMAINS.transaction)
    except Refused:
        return None
    members = envelope.members
    digests = [each.digest for each in members]
    message = merkle_root(digests) if envelope.batched else digests[0]
    consents = [(by, each.digest, signed) for each in members for by, signed in each.consents]
    return envelope.signer, len(members), message, envelope.signature, consents


MEMBERS = [
    transaction(Pay(BOB, BOB, 5, "café ☕ 𝄞", evidence=BOB)),
    transaction(Transfer(BOB, AMOUNT_MAX)),
    transaction(Suspend(BOB), consenting=(BOB,)),
    transaction(Pay(BOB, BOB, 1), keys=keys("alice").public),
]


@pytest.mark.parametrize("members", [*([each] for each in MEMBERS), MEMBERS])
def test_both_readers_agree_on_cut_and_altered_envelopes(members):
    whole, _ = sign_envelope(DOMAINS, keys("alice"), members, consenters={BOB: keys("bob")})
    assert native(whole) == plain(whole) is not None
    for size in range(len(whole)):
        assert codes(whole[:size]) == [Refusal.MALFORMED]
    random, accepted = Random(1), 0
    for _ in range(2000):
        raw = bytearray(whole)
        for _ in range(random.randint(1, 3)):
            at = random.randrange(random.choice([50, 250, 700, len(raw)]))
            raw[at] = random.choice([0, 1, 2, 255, random.randrange(256)])
        expected = plain(bytes(raw))
        assert native(bytes(raw)) == expected
        accepted += expected is not None
    assert 200 < accepted < 1800


def test_a_purpose_is_utf8_exactly_when_python_says_so():
    def is_text(data):
        return data.decode(errors="ignore").encode() == data

    edges = b"\0\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xff"
    for first in range(256):
        rests = [(), *product(range(256))]
        if first >= 0xC0:
            rests += [*product(edges, repeat=2), *product(edges, edges[1:3], edges)]
        texts = [bytes([first, *rest]) for rest in rests]
        expected = [0 if is_text(text) else Refusal.MALFORMED for text in texts]
        assert codes(*(unsigned(PAY + text) for text in texts)) == expected


def test_a_character_cannot_end_in_the_bytes_after_its_purpose():
    assert codes(unsigned(PAY + b"\xc3")[:-2420] + b"\xa9" * 2420) == [Refusal.MALFORMED]


def test_each_limit_is_exact():
    def transfer(amount):
        return unsigned(transaction(Transfer(BOB, 1)).encode()[:-8] + amount.to_bytes(8, "little"))

    def consents(count):
        body = transaction(Transfer(BOB, 1), consenting=(BOB,) * count).encode()
        return unsigned(body) + (keys("bob").public.encoded + bytes(2420)) * count

    def purpose(size):
        return unsigned(PAY + b"x" * size)

    def body(size):
        return unsigned(transaction(Suspend(BOB)).encode().ljust(size))

    assert codes(transfer(1), transfer(0)) == [0, Refusal.MALFORMED]
    for make, limit, refusal in (
        (transfer, AMOUNT_MAX, Refusal.MALFORMED),
        (consents, 256, Refusal.MALFORMED),
        (purpose, PURPOSE_BYTES_MAX, Refusal.MALFORMED),
        (lambda count: unsigned(*[PAY] * count), 256, Refusal.MALFORMED),
        (body, BODY_BYTES_MAX, Refusal.TOO_LARGE),
    ):
        assert codes(make(limit), make(limit + 1)) == [0, refusal]


def test_what_a_newer_program_might_send_has_its_own_code():
    newer = b"\2" + unsigned(PAY)[1:], unsigned(b"\xc8" + PAY[1:])
    assert codes(*newer) == [Refusal.UNKNOWN_VERSION, Refusal.UNKNOWN_OPERATION]


def test_a_stored_block_that_is_cut_is_refused():
    entry = b"\0\0\1" + bytes(4) + frame([PAY])
    entries = b"".join(at.to_bytes(4, "little") for at in (8, 8 + len(entry))) + entry
    assert len(DECODER.restore(entries, 1)) == 1
    for size in range(len(entries)):
        with pytest.raises(ValueError, match="a stored"):
            DECODER.restore(entries[:size], 1)
