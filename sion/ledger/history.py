"""The blocks so far: where each is in the log, and the transactions and proofs read from there.

Nothing is stored twice. Receipts, events and their Merkle trees are made again from a block's
entries when someone asks. In a chain that began from a snapshot, the record of an old block is
its header alone.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from sion._native.block import ACCOUNT_PREFIX_BYTES
from sion._native.merkle import hash_each
from sion._native.tree import DamagedState
from sion.crypto import merkle
from sion.crypto.keys import KeyPolicy
from sion.ledger.claims import ClaimIssued, IssueClaim
from sion.ledger.events import Event
from sion.ledger.headers import HEADER_BYTES, Header
from sion.ledger.operations import Pay
from sion.ledger.outcomes import INDEX_BITS, RECEIPT, SUCCESS, Outcome, Result, encode_receipt
from sion.ledger.transactions import ChainDomains, Transaction
from sion.store.files import StoreError
from sion.store.index import SortedIndex
from sion.store.log import FRAME_BYTES, AppendLog
from sion.store.records import Records

TABLE = "history"
PAGE_BYTES_MAX = 4 << 20
_TREES_CACHED = 4
_BEGINNING_KEY = b"beginning"
_BEGINNING = struct.Struct("<QQ")

ENTRY = struct.Struct("<HBII")
NO_ENTRIES = (4).to_bytes(4, "little")


@dataclass(frozen=True, slots=True)
class Entry:
    """A transaction as its block keeps it."""

    body: bytes
    policy: KeyPolicy
    outcome: Outcome

    @property
    def result(self) -> Result:
        return Result(Transaction.decode(self.body), self.outcome)

    @property
    def claim_id(self) -> bytes | None:
        if self.outcome.code != SUCCESS or self.body[0] not in (Pay.code, IssueClaim.code):
            return None
        if self.body[0] == Pay.code:
            return self.outcome.detail or None
        return next(each.claim for each in self.result.events if isinstance(each, ClaimIssued))


def unsigned_entries(transaction: Transaction) -> bytes:
    """A block's entries for one transaction of the ledger's own, which pays no fee."""
    body = transaction.encode()
    entry = ENTRY.pack(SUCCESS, KeyPolicy.LATTICE, 0, len(body)) + body
    return struct.pack("<II", 8, 8 + len(entry)) + entry


@dataclass(frozen=True)
class EventPage:
    events: list[tuple[Event, Outcome]]
    next: int
    more: bool


@dataclass(frozen=True)
class BlockTrees:
    receipts: merkle.Tree
    claims: merkle.Tree
    claim_ids: list[bytes]


class History:
    """Readers name the newest durable header, `head`, and see nothing after it."""

    first_height: int
    """The first block whose transactions are here. A snapshot brings only the recent ones."""
    first_pulse: int
    """The first Pulse from which every transaction is here."""

    def __init__(
        self,
        domains: ChainDomains,
        log: AppendLog,
        records: Records,
        digests: SortedIndex,
        accounts: SortedIndex,
        saved_blocks: int,
    ) -> None:
        self._domains, self._log, self.records = domains, log, records
        self._digests, self._accounts = digests, accounts
        beginning = records.get(TABLE, _BEGINNING_KEY) or bytes(_BEGINNING.size)
        self.first_height, self.first_pulse = _BEGINNING.unpack(beginning)
        # Log offsets and nodes of the headers' tree, until a checkpoint has them.
        self._unsaved: dict[bytes, bytes] = {}
        # Starting did not read the saved blocks, so each is checked when it is first asked for.
        self._checked = bytearray(saved_blocks)
        self._frontier = merkle.Frontier.load(saved_blocks, self.subtree)
        self.trees = lru_cache(_TREES_CACHED)(self._build_trees)

    # Growing

    @property
    def root(self) -> bytes:
        return self._frontier.root

    def add(self, header: Header, offset: int) -> None:
        self._unsaved[_offset_key(header.height)] = offset.to_bytes(8, "little")
        for level, node in enumerate(self._frontier.append(header.digest)):
            self._unsaved[_node_key(level, header.height >> level)] = node

    def begin_after(self, header: Header) -> None:
        """Notes the last block whose transactions a snapshot did not bring."""
        self.first_height, self.first_pulse = header.height + 1, header.pulse + 1
        self._unsaved[_BEGINNING_KEY] = _BEGINNING.pack(self.first_height, self.first_pulse)

    def unsaved_records(self) -> list[tuple[bytes, bytes]]:
        return sorted(self._unsaved.copy().items())

    def mark_saved(self, records: list[tuple[bytes, bytes]]) -> None:
        for key, _ in records:
            del self._unsaved[key]

    # Reading

    @property
    def first_position(self) -> int:
        return self.first_height << INDEX_BITS

    def header(self, height: int) -> Header:
        return Header.decode(self._log.read(self._offset(height), HEADER_BYTES))

    def encoded_headers(self, heights: range) -> bytes:
        """End to end, for a reader that checks them. To do that here would read every block."""
        offsets = map(self._frame_offset, heights)
        return b"".join(self._log.read(at + FRAME_BYTES, HEADER_BYTES) for at in offsets)

    def record(self, height: int) -> bytes:
        """A block as the log has it: its header, then its entries."""
        return self._log.check(self._offset(height) - FRAME_BYTES)

    def check_end(self, height: int, log_end: int) -> None:
        """That a block ends where its checkpoint says, which no checksum covers."""
        offset = self._frame_offset(height)
        if self._log.end_of(offset) != log_end:
            self._log.check(offset)
            raise DamagedState(f"the checkpoint does not end where block {height} does")

    def header_proof(self, height: int, head: Header) -> list[bytes]:
        if height >= head.height:
            return []
        return merkle.inclusion_proof(self.subtree, height, head.height)

    def find(self, digest: bytes, head: Header) -> Entry | None:
        position = self._digests.runs.position_of(digest)
        if position is None or position >> INDEX_BITS > head.height:
            return None
        return self.entry(*divmod(position, 1 << INDEX_BITS))

    def entry(self, height: int, index: int) -> Entry:
        return self.entries(self.header(height), index, 1)[0]

    def entries(self, header: Header, start: int, count: int) -> list[Entry]:
        count = min(count, header.transactions - start)
        if count <= 0:
            return []
        if header.height < self.first_height:
            raise StoreError(f"{self._log.path} has only the header of block {header.height}")
        base = self._offset(header.height) + HEADER_BYTES
        offsets = struct.unpack(f"<{count + 1}I", self._log.read(base + 4 * start, 4 * count + 4))
        data = self._log.read(base + offsets[0], offsets[-1] - offsets[0])
        parts = []
        for begin, end in pairwise(offset - offsets[0] for offset in offsets):
            code, policy, fee, body_size = ENTRY.unpack_from(data, begin)
            detail_at = begin + ENTRY.size + body_size
            parts.append(
                (data[begin + ENTRY.size : detail_at], policy, code, fee, data[detail_at:end])
            )
        digests = hash_each(self._domains.transaction.key, [body for body, *_ in parts])
        height, pulse = header.height, header.pulse
        return [
            Entry(body, KeyPolicy(policy), Outcome(digest, code, fee, height, index, pulse, detail))
            for index, (digest, (body, policy, code, fee, detail)) in enumerate(
                zip(digests, parts, strict=True), start
            )
        ]

    def events(self, start: int, limit: int, account: bytes | None, head: Header) -> EventPage:
        """Looks at no more than `limit` transactions, so a page may be short and have more."""
        end = head.height + 1 << INDEX_BITS
        steps = self._all_from(start, limit, head)
        if account:
            steps = self._naming(account, start, limit, end)
        events: list[tuple[Event, Outcome]] = []
        size = 0
        for count, (position, entry) in enumerate(steps):
            if count == limit or size > PAGE_BYTES_MAX:
                return EventPage(events, position, more=True)
            if entry:
                size += len(entry.body)
                events += [
                    (event, entry.outcome)
                    for event in entry.result.events
                    if account is None or account in event.listed_under()
                ]
        return EventPage(events, max(start, end), more=False)

    def _all_from(self, start: int, limit: int, head: Header) -> Iterator[tuple[int, Entry | None]]:
        first, index = divmod(start, 1 << INDEX_BITS)
        for height in range(first, head.height + 1):
            header = self.header(height)
            if header.transactions == 0:  # counts as a step, since there can be very many
                yield height << INDEX_BITS, None
            for entry in self.entries(header, index if height == first else 0, limit + 1):
                yield entry.outcome.position, entry

    def _naming(
        self, account: bytes, start: int, limit: int, end: int
    ) -> Iterator[tuple[int, Entry | None]]:
        prefix = account[:ACCOUNT_PREFIX_BYTES]
        for position in self._accounts.runs.positions(prefix, start, limit + 1):
            if position < end:
                yield position, self.entry(*divmod(position, 1 << INDEX_BITS))

    def _build_trees(self, height: int) -> BlockTrees:
        header = self.header(height)
        entries = self.entries(header, 0, header.transactions)
        outcomes = (entry.outcome for entry in entries)
        receipts = [
            encode_receipt(each.digest, each.code, each.fee, each.detail) for each in outcomes
        ]
        claim_ids = [claim for entry in entries if (claim := entry.claim_id)]
        trees = BlockTrees(
            merkle.Tree(hash_each(RECEIPT.key, receipts)), merkle.Tree(claim_ids), claim_ids
        )
        if (trees.receipts.root, trees.claims.root) != (header.receipts_root, header.claims_root):
            raise StoreError(f"block {height} in {self._log.path} is damaged; restore a backup")
        return trees

    def _frame_offset(self, height: int) -> int:
        return int.from_bytes(self._get(_offset_key(height)), "little")

    def _offset(self, height: int) -> int:
        offset = self._frame_offset(height)
        if height < len(self._checked) and not self._checked[height]:
            self._log.check(offset)
            self._checked[height] = True
        return offset + FRAME_BYTES

    def subtree(self, level: int, index: int) -> bytes:
        return self._get(_node_key(level, index))

    def _get(self, key: bytes) -> bytes:
        value = self._unsaved.get(key) or self.records.get(TABLE, key)
        if value is None:
            raise StoreError(f"the index of blocks lacks {key.hex()}; restore a backup")
        return value


def _offset_key(height: int) -> bytes:
    return b"o" + height.to_bytes(8, "big")


def _node_key(level: int, index: int) -> bytes:
    return b"n" + bytes([level]) + index.to_bytes(8, "big")
