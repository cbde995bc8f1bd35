"""What a cluster reads from etcd, and a genesis. An input is a kind and its bytes."""

from contextlib import suppress

import msgspec

from sion._native.packing import pack, unpack
from sion.ledger.genesis import Genesis
from sion.ledger.governance import Decision, Restart, SignedDecision
from sion.ledger.headers import BadProof, Header
from sion.ledger.transactions import ChainDomains, is_urgent
from sion.node.cluster import etcd_values
from sion.node.cluster.entries import Entry, read_entry
from sion.node.cluster.log import ENTRY_BYTES_MAX
from sion.node.cluster.rounds import Round, is_timely
from targets import Credulous, number, tight
from tests._native.test_packing import plainly_unpacked, unpacked_or_none
from tests.ledger.harness import genesis_of

VALUE, ENTRY, GENESIS, PACKED = range(4)
CHAIN = genesis_of({"alice": 1})
DOMAINS, VALIDATORS = ChainDomains(CHAIN.chain_id), CHAIN.first_validators
SIGNATURE = bytes(2420 + 17088)


def prepare(random):
    header = Header(1, CHAIN.chain_id, 0, 7, 0, 0, 0, 0, *[bytes(32)] * 6)
    successors = VALIDATORS.followed_by(VALIDATORS.members)
    decisions = [Decision(CHAIN.chain_id, successors, each) for each in (None, Restart(header))]
    entries = [
        Entry(0, 0, 5, b"a" * 32, [[random.randbytes(50), b""], []], decision, bytes(32))
        for decision in (None, *(SignedDecision(each, {0: b"signed"}) for each in decisions))
    ]
    values = etcd_values.whole_value(b"entry"), etcd_values.Manifest.of("0", bytes(3 << 20)).value()
    return None, [
        *(bytes([VALUE]) + value for value in values),
        *(bytes([ENTRY, 1, 0, 0]) + msgspec.msgpack.encode(entry) for entry in entries),
        bytes([GENESIS]) + CHAIN.encode(),
        bytes([PACKED]) + pack(random.randbytes(20) * 30),
    ]


def check(_, data):
    (check_value, check_entry, check_genesis, check_packed)[number(data[:1]) % 4](data[1:])


def check_value(value):
    read = etcd_values.decode(value)
    if isinstance(read, bytes):
        assert not read or etcd_values.whole_value(read) == value
    else:
        assert read.value() == value
        assert sum(end - start for _, start, end in read.pieces("log")) <= ENTRY_BYTES_MAX


def check_entry(data):
    entry = read_entry(data[:3] + SIGNATURE + pack(data[3:]), VALIDATORS, DOMAINS, Credulous())
    if entry is None:
        return
    assert msgspec.msgpack.encode(entry) == data[3:]
    current = Round(VALIDATORS, b"a" * 32)
    current.add(entry)
    if current.agreed_ms is not None:
        is_timely(entry, current.agreed_ms)
        current.cursor(1)
    for request in entry.requests:
        for envelope in request:
            is_urgent(envelope)
    if entry.decision:
        with suppress(BadProof):
            entry.decision.check(CHAIN.chain_id, VALIDATORS, Credulous())


def check_packed(data):
    assert unpacked_or_none(tight(data)) == plainly_unpacked(data)
    assert unpack(tight(pack(tight(data))), len(data)) == data


def check_genesis(data):
    try:
        genesis = Genesis.decode(data)
    except ValueError:
        return
    assert genesis.encode() == data
    # What a chain makes of it at its first start.
    dict(genesis.objects())
    Header(1, genesis.chain_id, 0, 0, genesis.time_ms, 0, 0, 0, *[bytes(32)] * 6).encode()
