"""Transactions and batches: the native decoder and the model's must read the same.

An input is a count of filler bytes and the envelope before them, so signatures take no mutations.
"""

from sion.ledger.catalog import OPERATIONS
from targets import number, tight
from targets._moments import DECODER, DOMAINS, simulate
from tests.ledger.model.envelopes import read_envelope
from tests.ledger.model.ids import merkle_root
from tests.ledger.model.world import Refused

FILLER = b"\1"  # which is also a key policy, so it can be read as consents
LATTICE_CONSENT_BYTES = 1313 + 2420


def prepare(random):
    seeds = []
    for envelope in DECODER.decode([raw for _, sent, _ in simulate(random) for raw in sent]):
        if not envelope.code:
            filled = len(envelope.signature) + LATTICE_CONSENT_BYTES * len(envelope.consents)
            start = envelope.raw[: envelope.raw.index(envelope.signature)]
            seeds.append(filled.to_bytes(2, "little") + start if filled < 1 << 16 else b"")
    return None, [seed for seed in seeds if len(seed) < 4096]


def check(_, data):
    raw = tight(data[2:] + FILLER * number(data[:2]))
    (native,) = DECODER.decode([raw])
    try:
        plain = read_envelope(raw, DOMAINS.transaction)
    except Refused:
        assert native.code or not has_canonical_payloads(native), "only the model refuses"
        return
    assert not native.code, "only the native decoder refuses"
    assert has_canonical_payloads(native)
    digests = [member.digest for member in plain.members]
    assert native.message == (merkle_root(digests) if plain.batched else digests[0])
    assert (native.signer, native.policy) == (plain.signer, plain.policy)
    assert (native.batched, native.signature) == (plain.batched, plain.signature)
    assert native.consents == [
        (keys, member.digest, signature)
        for member in plain.members
        for keys, signature in member.consents
    ]
    for member in plain.members:
        assert DOMAINS.transaction.digest(member.transaction.encode()) == member.digest


def has_canonical_payloads(envelope):
    try:
        for code, payload, _ in envelope.foreign:
            OPERATIONS[code].decode(payload)
    except ValueError:
        return False
    return True
