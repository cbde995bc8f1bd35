"""A sparse Merkle map of 32-byte keys and values, in one table.

A subtree of one entry is that entry's leaf, so a path has about log2(n) nodes. Every node is
checked against its parent as it is read, so a look-up under a trusted root is a proof, of an
absence too, and a change cannot carry a forged node into the next root.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence

from sion.crypto.hashing import DIGEST_BYTES, Domain
from sion.memory.damage import Damage
from sion.store.records import Tables

NODES = "index"
EMPTY = Domain("memory index empty").digest(b"")

Change = Callable[[bytes, bytes | None], bytes | None]
"""From a key and its value to its new one. None is no entry."""

_NODE = Domain("memory index node")
_LEAF, _FORK = b"\0", b"\1"


class Index:
    """A node is a mark and two digests: a key and its value, or its children."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables

    def get(self, root: bytes, key: bytes) -> bytes | None:
        depth, path, digest = 0, 0, root
        while node := self._load(depth, path, digest):
            if node.startswith(_LEAF):
                return _halves(node)[1] if _halves(node)[0] == key else None
            side = _bit(key, depth)
            depth, path, digest = depth + 1, 2 * path + side, _halves(node)[side]
        return None

    def update(self, root: bytes, keys: Iterable[bytes], change: Change) -> bytes:
        """Returns the new root."""
        ordered = sorted(keys)
        return _digest(self._update(0, 0, self._load(0, 0, root), ordered, change))

    def check(self, digest: bytes, depth: int = 0, path: int = 0) -> None:
        """Reads every node."""
        if (node := self._load(depth, path, digest)) and node.startswith(_FORK):
            for side, child in enumerate(_halves(node)):
                self.check(child, depth + 1, 2 * path + side)

    def _update(
        self, depth: int, path: int, node: bytes | None, keys: Sequence[bytes], change: Change
    ) -> bytes | None:
        if not keys:
            return node
        if node and node.startswith(_FORK):
            children = [
                self._load(depth + 1, 2 * path + side, child)
                for side, child in enumerate(_halves(node))
            ]
            for side, own in enumerate(_sides(keys, depth)):
                children[side] = self._update(
                    depth + 1, 2 * path + side, children[side], own, change
                )
            return self._join(depth, path, *children)
        entries: dict[bytes, bytes | None] = dict([_halves(node)] if node else [])
        entries |= {key: change(key, entries.get(key)) for key in keys}
        leaves = sorted(key + value for key, value in entries.items() if value)
        return self._build(depth, path, leaves)

    def _build(self, depth: int, path: int, leaves: Sequence[bytes]) -> bytes | None:
        if len(leaves) < 2:
            return self._store(depth, path, _LEAF + leaves[0] if leaves else None)
        left, right = (
            self._build(depth + 1, 2 * path + side, own)
            for side, own in enumerate(_sides(leaves, depth))
        )
        return self._join(depth, path, left, right)

    def _join(self, depth: int, path: int, left: bytes | None, right: bytes | None) -> bytes | None:
        only = left or right
        if (left and right) or (only and only.startswith(_FORK)):
            return self._store(depth, path, _FORK + _digest(left) + _digest(right))
        self._store(depth + 1, 2 * path + (left is None), None)
        return self._store(depth, path, only)

    def _store(self, depth: int, path: int, node: bytes | None) -> bytes | None:
        if node:
            self._tables.put(NODES, _place(depth, path), node)
        else:
            self._tables.delete(NODES, _place(depth, path))
        return node

    def _load(self, depth: int, path: int, digest: bytes) -> bytes | None:
        node = None if digest == EMPTY else self._tables.get(NODES, _place(depth, path))
        if _digest(node) != digest:
            raise Damage("its index was changed")
        return node


def _digest(node: bytes | None) -> bytes:
    return _NODE.digest(node) if node else EMPTY


def _halves(node: bytes) -> tuple[bytes, bytes]:
    return node[1 : 1 + DIGEST_BYTES], node[1 + DIGEST_BYTES :]


def _bit(key: bytes, depth: int) -> int:
    return key[depth >> 3] >> 7 - (depth & 7) & 1


def _sides(keys: Sequence[bytes], depth: int) -> tuple[Sequence[bytes], Sequence[bytes]]:
    """Of sorted keys that agree up to this bit."""
    cut = bisect_left(keys, 1, key=lambda key: _bit(key, depth))
    return keys[:cut], keys[cut:]


def _place(depth: int, path: int) -> bytes:
    """A subtree's nodes lie together, so the lower half of a path is on one page."""
    return (path << -depth % 8).to_bytes(-(-depth // 8), "big").ljust(4, b"\0") + bytes([depth])
