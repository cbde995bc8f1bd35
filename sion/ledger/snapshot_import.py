"""Builds a chain's folder from a snapshot's pieces, believing nothing but its certified header."""

import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from sion._native.state import KEY_BYTES, SLOT_RECORD_BYTES, State
from sion.crypto import merkle
from sion.ledger.auditing import PAGE_BITS, StateAudit
from sion.ledger.genesis import Genesis
from sion.ledger.headers import HEADER_BYTES, BadProof, Header
from sion.ledger.history import NO_ENTRIES
from sion.ledger.snapshot_blocks import BlockReader
from sion.ledger.snapshots import StatePart
from sion.ledger.storage import Checkpoint, Storage, page_key
from sion.ledger.transactions import VALIDITY_PULSES_MAX, ChainDomains
from sion.ledger.view import View
from sion.store.index import SortedIndex
from sion.store.log import FRAME_BYTES

# These bound the memory that an import takes, whatever the chain's size.
RECORDS_HELD_MAX = 1 << 19
PAGE_BYTES_HELD_MAX = 16 << 20
HEADERS_AT_ONCE = 16_384
RESIDENT_BYTES_MAX = 64 << 20


class SnapshotImport:
    """Give it the state, then the headers, then the blocks, each while it says that it lacks any.

    A piece that is not the chain's raises BadProof. After any error the folder is of no use.
    """

    def __init__(
        self,
        folder: Path,
        genesis: Genesis,
        header: Header,
        epoch_ends: Mapping[int, Header],
        stop: threading.Event,
    ) -> None:
        """`epoch_ends` are certified headers by height. `stop` ends a long merge early."""
        self._header, self._epoch_ends, self._stop = header, epoch_ends, stop
        self._supply, self._domains = genesis.supply, ChainDomains(genesis.chain_id)
        with ExitStack() as stack:
            self._storage = Storage(folder, self._domains)
            stack.callback(self._storage.close)
            self._spool = stack.enter_context(tempfile.TemporaryFile(dir=folder))
            self._cleanup = stack.pop_all()

        self.lacks_state = True
        self._audit = StateAudit(self._keep_page)
        self._pages: list[tuple[bytes, bytes]] = []
        self._records_held = self._slot_files = 0

        self.next_header = 0
        self._frontier = merkle.Frontier()
        self._last_left_out: Header | None = None

        self.next_block = 0

    def close(self) -> None:
        self._cleanup.close()

    # The state

    def add_state(self, part: StatePart) -> None:
        audit, records = self._audit, []
        for page in part.pages:
            first = audit.size
            records += [
                leaf[:KEY_BYTES] + slot.to_bytes(SLOT_RECORD_BYTES - KEY_BYTES)
                for slot, leaf in enumerate(audit.add(page), first)
                if slot  # the lowest key is in no index
            ]
            self._keep_page(0, first >> PAGE_BITS, page)
        if not part.pages or audit.root(part.uppers) != self._header.state_root:
            raise BadProof(f"the state's first {audit.size} objects do not give its root")
        self.lacks_state = audit.root() != self._header.state_root
        if not self.lacks_state:
            if audit.supply != self._supply:
                raise BadProof(
                    f"the state holds {audit.supply} micro-USD, and genesis made {self._supply}"
                )
            audit.finish()
        # The index sorts quickly only if keys that begin alike come in order.
        self._storage.slots.add(b"".join(sorted(records)))
        self._records_held += len(records)
        self._save_state()

    def _keep_page(self, tier: int, index: int, page: bytes) -> None:
        self._pages.append((page_key(tier, index), page))

    def _save_state(self) -> None:
        storage, whole = self._storage, not self.lacks_state
        if whole or sum(len(page) for _, page in self._pages) > PAGE_BYTES_HELD_MAX:
            storage.write(self._pages, [])
            self._pages = []
        if whole or self._records_held > RECORDS_HELD_MAX:
            self._save_index(storage.slots, self._slot_files)
            self._slot_files += 1
        if whole:
            storage.slots.unite(self._header.height, self._stop)
            size, root = self._audit.size, self._header.state_root
            self._state = State(size, root, storage.slots.runs, storage.read_pages)
            self._reader = BlockReader(self._domains, View(self._read_object))

    def _read_object(self, key: bytes) -> bytes:
        if self._state.resident_bytes > RESIDENT_BYTES_MAX:
            self._state.evict()
        return self._state.get(key)

    def _save_index(self, index: SortedIndex, height: int) -> None:
        index.freeze()
        index.save(height)
        index.confirm(height)
        index.compact(self._stop)
        self._records_held = 0

    # The headers

    @property
    def lacks_headers(self) -> bool:
        return self.next_header < self._header.height

    def add_headers(self, encoded: bytes) -> None:
        """From `next_header` on, end to end, and none from the snapshot's own on."""
        if not 0 < len(encoded) <= HEADER_BYTES * (self._header.height - self.next_header):
            raise BadProof(f"the headers from {self.next_header} on are missing or too many")
        for header in _decoded(encoded):
            if (header.chain_id, header.height) != (self._domains.chain_id, self.next_header):
                raise BadProof(f"header {self.next_header} is missing")
            if self._epoch_ends.get(header.height, header) != header:
                raise BadProof(f"header {header.height} is not the one that ended its epoch")
            # A transaction that ran this long ago has expired, so it cannot run again.
            if header.transactions and header.pulse < self._header.pulse - VALIDITY_PULSES_MAX:
                self._last_left_out = header
            self._frontier.append(header.digest)
            self.next_header += 1
        self._spool.write(encoded)
        if not self.lacks_headers:
            if self._frontier.root != self._header.history_root:
                raise BadProof("the headers do not give the snapshot's history root")
            self._spool.write(self._header.encode())
            if self._last_left_out:
                self._storage.history.begin_after(self._last_left_out)

    # The blocks

    @property
    def lacks_old_blocks(self) -> bool:
        return self.next_block < self._storage.history.first_height

    @property
    def lacks_blocks(self) -> bool:
        return self.next_block <= self._header.height

    def add_old_blocks(self) -> None:
        """Stores some more of those that are a header alone."""
        count = min(HEADERS_AT_ONCE, self._storage.history.first_height - self.next_block)
        self._append([(header, b"") for header in self._next_headers(count)])

    def add_blocks(self, bodies: Sequence[bytes]) -> None:
        """The entries of the blocks from `next_block` on."""
        storage, last = self._storage, self._header.height
        if not 0 < len(bodies) <= last + 1 - self.next_block:
            raise BadProof(f"the blocks from {self.next_block} on are missing or too many")
        blocks = list(zip(self._next_headers(len(bodies)), bodies, strict=True))
        found = [
            self._reader.read(header, entries)
            for header, entries in blocks
            if header.transactions or entries != NO_ENTRIES
        ]
        horizon = max((each.horizon for each in found), default=0)
        storage.digests.add(b"".join(each.digests for each in found), horizon)
        storage.accounts.add(b"".join(each.accounts for each in found))
        self._records_held += sum(header.transactions for header, _ in blocks)
        self._append(blocks)
        if self._records_held > RECORDS_HELD_MAX or not self.lacks_blocks:
            self._save_index(storage.digests, self.next_block - 1)
            self._save_index(storage.accounts, self.next_block - 1)
        if not self.lacks_blocks:
            storage.write([], [], Checkpoint(self._header, self._audit.size, storage.log.end))

    def _next_headers(self, count: int) -> Iterator[Header]:
        self._spool.seek(self.next_block * HEADER_BYTES)
        return _decoded(self._spool.read(count * HEADER_BYTES))

    def _append(self, blocks: list[tuple[Header, bytes]]) -> None:
        storage, offset = self._storage, self._storage.log.end
        for header, entries in blocks:
            storage.history.add(header, offset)
            offset += FRAME_BYTES + HEADER_BYTES + len(entries)
        storage.log.append_many([header.encode() + entries for header, entries in blocks])
        storage.write([], storage.history.unsaved_records())
        self.next_block += len(blocks)


def _decoded(encoded: bytes) -> Iterator[Header]:
    starts = range(0, len(encoded), HEADER_BYTES)
    return (Header.decode(encoded[at : at + HEADER_BYTES]) for at in starts)
