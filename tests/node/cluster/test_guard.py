import pytest
from msgspec.structs import replace

from sion.ledger.headers import Header
from sion.ledger.transactions import ChainDomains
from sion.node.cluster.folder import NodeFolder
from sion.node.cluster.guard import Guard, last_signed
from sion.store.files import StoreError
from tests.ledger.harness import keys

DOMAINS = ChainDomains(b"c" * 32)
HEADER = Header(1, DOMAINS.chain_id, 0, 7, 0, 0, 0, 0, *[bytes(32)] * 6)
KEYS = keys("dual validator 0")


@pytest.fixture
def folder(tmp_path):
    folder = NodeFolder(tmp_path)
    assert Guard(folder, DOMAINS).sign(HEADER, KEYS)
    return folder


def test_after_a_crash_it_signs_only_the_same_header_or_a_higher_one(folder):
    guard = Guard(folder, DOMAINS)
    for refused in (
        replace(HEADER, time_ms=1),
        replace(HEADER, epoch=1),
        replace(HEADER, height=6),
    ):
        assert guard.sign(refused, KEYS) is None
    assert guard.sign(HEADER, KEYS)
    assert guard.sign(replace(HEADER, height=8), KEYS)
    assert guard.sign(HEADER, KEYS) is None


def test_no_signature_is_made_unless_the_header_was_stored(folder, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("sion.store.versioned.write_file", full)
    with pytest.raises(StoreError, match="No space left"):
        Guard(folder, DOMAINS).sign(replace(HEADER, height=8), KEYS)
    assert last_signed(folder) == HEADER


def test_a_damaged_or_foreign_record_is_refused(folder):
    with pytest.raises(StoreError, match="from another chain"):
        Guard(folder, ChainDomains(bytes(32)))
    folder.signed.write_bytes(folder.signed.read_bytes()[:-1])
    with pytest.raises(StoreError, match="is damaged"):
        Guard(folder, DOMAINS)
