import msgspec
import pytest
from msgspec.structs import replace

from sion.crypto import BatchVerifier
from sion.ledger.transactions import ChainDomains
from sion.node.cluster import entries
from sion.node.cluster.entries import Entry, read_entry
from tests.ledger.harness import genesis_of, keys

GENESIS = genesis_of({"alice": 1}, validators=4)
DOMAINS = ChainDomains(GENESIS.chain_id)
KEYS = keys("dual validator 1")
ENTRY = Entry(0, 1, 5, requests=[[b"one", b"two"]])
SIGNED = ENTRY.signed(KEYS, DOMAINS)


def read(signed):
    return read_entry(signed, GENESIS.first_validators, DOMAINS, BatchVerifier())


def test_an_entry_comes_back_as_its_author_signed_it():
    assert read(SIGNED) == ENTRY


@pytest.mark.parametrize("at", [0, 1, 3, 3000, -40, -1])
def test_any_changed_byte_spoils_it(at):
    altered = bytearray(SIGNED)
    altered[at] ^= 1
    assert read(bytes(altered)) is None


@pytest.mark.parametrize(
    "entry",
    [
        replace(ENTRY, epoch=1),
        replace(ENTRY, author=2),
        replace(ENTRY, author=4),
        replace(ENTRY, time_ms=2**63),
        replace(ENTRY, after=b"short"),
        replace(ENTRY, requests=[[b""] * 8193]),
        replace(ENTRY, decision=msgspec.Raw(b"\x01")),
    ],
)
def test_a_validator_cannot_sign_what_is_no_entry_of_its_own(entry):
    assert read(entry.signed(KEYS, DOMAINS)) is None


def test_other_bytes_and_other_chains_are_nothing():
    assert read(b"") is read(SIGNED[:-1]) is None
    assert read(ENTRY.signed(KEYS, ChainDomains(bytes(32)))) is None


def test_an_entry_has_its_size_limit_once_unpacked_too(monkeypatch):
    entry = replace(ENTRY, requests=[[bytes(range(250)) * 4] * 100])
    signed, size = entry.signed(KEYS, DOMAINS), len(msgspec.msgpack.encode(entry))
    assert len(signed) < size - 1
    for most, expected in ((size, entry), (size - 1, None)):
        monkeypatch.setattr(entries, "ENTRY_BYTES_MAX", most)
        assert read(signed) == expected
