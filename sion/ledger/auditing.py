"""Checking stored bytes against a header, without running any transaction."""

import struct
from collections.abc import Callable, Iterable, Sequence
from functools import cache

from sion._native.merkle import Listed, Packed, hash_each
from sion._native.state import KEY_BYTES, OBJECT_KEY
from sion._native.tree import DEPTH, NODE_KEY
from sion.crypto import merkle
from sion.crypto.hashing import DIGEST_BYTES, NO_DIGEST
from sion.crypto.keys import KeyPolicy
from sion.ledger.catalog import decode_events
from sion.ledger.claims import ClaimIssued, IssueClaim
from sion.ledger.headers import BadProof, Header
from sion.ledger.history import ENTRY
from sion.ledger.objects import Kind
from sion.ledger.operations import Pay
from sion.ledger.outcomes import RECEIPT, SUCCESS
from sion.ledger.transactions import ChainDomains, unframe

PAGE_BITS = 6
PAGE_SLOTS = 1 << PAGE_BITS
TIERS = DEPTH // PAGE_BITS

_VALUE_AT = 2 * KEY_BYTES
_POLICIES = frozenset(map(int, KeyPolicy))

Kept = tuple[int, int, bytes, bytes]
"""A transaction's code, its signer's policy, its body and its outcome's detail."""


def check_block(
    header: Header, entries: bytes, domains: ChainDomains
) -> tuple[list[bytes], list[Kept]]:
    """Returns the digests and the transactions. Raises BadProof unless they are the header's.

    `entries` is what follows the header in a record of the log. The roots and the one layout fix
    every byte of it, but for which of the two policies each signer had.
    """

    def wrong(what: str) -> BadProof:
        return BadProof(f"the transactions of block {header.height} {what}")

    at = 4 * (header.transactions + 1)
    if len(entries) < at:
        raise wrong("are cut short")
    first, *ends = struct.unpack_from(f"<{header.transactions + 1}I", entries)
    if first != at or (ends[-1] if ends else at) != len(entries):
        raise wrong("are not laid out as a block's are")
    kept: list[Kept] = []
    results = []
    for end in ends:
        if not (body_at := at + ENTRY.size) <= end <= len(entries):
            raise wrong("are not laid out as a block's are")
        code, policy, _, body_size = ENTRY.unpack_from(entries, at)
        if (detail_at := body_at + body_size) > end or policy not in _POLICIES:
            raise wrong("are not laid out as a block's are")
        detail = entries[detail_at:end]
        kept.append((code, policy, entries[body_at:detail_at], detail))
        results.append(entries[at : at + 2] + entries[at + 3 : at + 7] + detail)  # with the fee
        at = end

    digests = hash_each(domains.transaction.key, [each[2] for each in kept])
    receipts = Listed(map(bytes.__add__, digests, results)).digests(RECEIPT.key)
    if merkle.packed_root(receipts, DIGEST_BYTES) != header.receipts_root:
        raise wrong("do not give its receipts root")
    claims = [
        detail if body[0] == Pay.code else issued_claim(detail)
        for code, _, body, detail in kept
        if code == SUCCESS and detail and body[0] in (Pay.code, IssueClaim.code)
    ]
    if (len(claims), merkle.root(claims)) != (header.claims, header.claims_root):
        raise wrong("do not give its claims root")
    return digests, kept


def issued_claim(detail: bytes) -> bytes:
    """From the outcome of an `IssueClaim` that succeeded."""
    return next(each.claim for each in decode_events(detail) if isinstance(each, ClaimIssued))


def sum_state(pages: Iterable[bytes]) -> tuple[bytes, int]:
    """The state root and the money supply of all the stored pages of leaves, in their order."""
    audit = StateAudit()
    for page in pages:
        audit.add(page)
    return audit.finish(), audit.supply


class StateAudit:
    """Takes the stored pages of leaves in their order, and keeps only the tree's right edge.

    `on_page` gets the tier, the index and the content of each page above them, once it is whole.
    """

    def __init__(self, on_page: Callable[[int, int, bytes], None] = lambda *_: None) -> None:
        self.size = self.supply = 0
        self._on_page = on_page
        # For each tier above the leaves, the children so far of its last page.
        self._children: dict[int, list[bytes]] = {tier: [] for tier in range(1, TIERS)}

    def add(self, page: bytes) -> list[bytes]:
        """Returns its leaves. Raises BadProof if it cannot be the next page."""
        index = self.size >> PAGE_BITS
        try:
            leaves = unframe(page, PAGE_SLOTS)
        except ValueError:
            leaves = []
        if self.size % PAGE_SLOTS or min(map(len, leaves), default=0) < _VALUE_AT:
            raise BadProof(f"page {index} of the state is not laid out as a page is")
        for tier in range(1, TIERS - 1):
            if len(self._children[tier]) == PAGE_SLOTS:
                self._children[tier + 1].append(self._close(tier))
        self._children[1].append(_page_root(_padded(0, Listed(leaves).digests(OBJECT_KEY))))
        self.size += len(leaves)
        self.supply += sum(
            int.from_bytes(leaf[_VALUE_AT : _VALUE_AT + 8], "little")
            for leaf in leaves
            if leaf[0] < Kind.KEYS and len(leaf) >= _VALUE_AT + 8
        )
        return leaves

    def root(self, uppers: Sequence[bytes] = ()) -> bytes:
        """If no more pages follow, or else if those do that `uppers` stand for.

        They are the pages above the last one, lowest first. Only what lies to its right is used.
        """
        below = b""
        for tier in range(1, TIERS):
            own = b"".join(self._children[tier]) + below
            rest = uppers[tier - 1][len(own) :] if tier <= len(uppers) else b""
            below = _page_root(_padded(tier, own + rest))
        return below

    def finish(self) -> bytes:
        """Gives `on_page` the pages that are left, and returns the root."""
        for tier in range(1, TIERS - 1):
            self._children[tier + 1].append(self._close(tier))
        return self._close(TIERS - 1)

    def _close(self, tier: int) -> bytes:
        page = _padded(tier, b"".join(self._children[tier]))
        self._on_page(tier, max(0, self.size - 1) >> PAGE_BITS * (tier + 1), page)
        self._children[tier] = []
        return _page_root(page)


def _padded(tier: int, children: bytes) -> bytes:
    return (children + _empty(tier) * PAGE_SLOTS)[: PAGE_SLOTS * DIGEST_BYTES]


@cache
def _empty(tier: int) -> bytes:
    """An unused child of a page in this tier."""
    return _page_root(_empty(tier - 1) * PAGE_SLOTS) if tier else NO_DIGEST


def _page_root(nodes: bytes) -> bytes:
    for _ in range(PAGE_BITS):
        nodes = Packed(nodes, 2 * DIGEST_BYTES).digests(NODE_KEY)
    return nodes
