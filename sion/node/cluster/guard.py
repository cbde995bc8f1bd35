"""Keeps a validator from signing two headers for one height."""

import threading

from msgspec import Struct

from sion.crypto.keys import SigningKeys
from sion.ledger.headers import Header
from sion.ledger.transactions import ChainDomains
from sion.node.cluster.folder import NodeFolder
from sion.store.files import StoreError
from sion.store.versioned import read_record, write_record

GUARD_VERSION = 1

_ADVICE = "delete it, and the validator asks the others what it last signed"


class _Signed(Struct):
    header: Header | None


def last_signed(folder: NodeFolder) -> Header | None:
    record = read_record(folder.signed, GUARD_VERSION, _Signed, _ADVICE)
    return record.header if record else None


def mark_unused(folder: NodeFolder) -> None:
    """For a validator's first keys. Without any record, it has to assume that it lost one."""
    if not folder.signed.exists():
        write_record(folder.signed, GUARD_VERSION, _Signed(None))


class Guard:
    """Its file is in no backup, so a restore does not set it back."""

    def __init__(self, folder: NodeFolder, domains: ChainDomains) -> None:
        self._folder, self._context = folder, domains.header
        self._lock = threading.Lock()
        self.last = last_signed(folder)
        self.was_lost = not folder.signed.exists()
        if self.last and self.last.chain_id != domains.chain_id:
            raise StoreError(f"{folder.signed} is from another chain; give each its own folder")

    def sign(self, header: Header, keys: SigningKeys) -> bytes | None:
        """None unless it is the last header signed, or a higher one."""
        self.remember(header)
        return keys.sign(header.digest, self._context) if self.last == header else None

    def remember(self, header: Header) -> None:
        with self._lock:
            if self.last is None or header.height > self.last.height:
                write_record(self._folder.signed, GUARD_VERSION, _Signed(header))
                self.last = header
