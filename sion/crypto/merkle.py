"""Merkle logs with the shape and the proofs of RFC 9162.

Leaves and nodes are told apart by their BLAKE3 keys instead of the RFC's prefix bytes. A proof
is a list of hashes, lowest first.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Self

from sion._native.merkle import Inputs, Listed, Packed
from sion.crypto.hashing import DIGEST_BYTES, Domain

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_LEAF = Domain("merkle leaf")
_NODE = Domain("merkle node")
EMPTY_ROOT = Domain("merkle empty").digest(b"")

# Sizes are 64-bit, so no honest proof comes near this.
PROOF_HASHES_MAX = 128
LEAVES_MAX = 2**64 - 1

# (level, index) -> the hash of the complete subtree whose 2**level leaves start at index << level.
Subtrees = Callable[[int, int], bytes]


def leaf_hash(leaf: bytes) -> bytes:
    return _LEAF.digest(leaf)


def root(leaves: Sequence[bytes]) -> bytes:
    return Listed(leaves).root()


def packed_root(data: ReadableBuffer, leaf_bytes: int) -> bytes:
    """The root over leaves that lie end to end in `data`. The last may be short."""
    return Packed(data, leaf_bytes).root()


def packed_leaf_hashes(data: ReadableBuffer, leaf_bytes: int) -> bytes:
    """The hashes of leaves that lie end to end in `data`, themselves end to end."""
    return Packed(data, leaf_bytes).digests(_LEAF.key)


def parent_hashes(pairs: ReadableBuffer) -> bytes:
    """The level above an even number of hashes that lie end to end."""
    return Packed(pairs, 2 * DIGEST_BYTES).digests(_NODE.key)


class Tree:
    """A whole log in memory, at 64 bytes a leaf, for handing out many proofs."""

    __slots__ = ("_levels", "root", "size")

    def __init__(self, leaves: Sequence[bytes]) -> None:
        self._build(Listed(leaves))

    @classmethod
    def packed(cls, data: ReadableBuffer, leaf_bytes: int) -> Self:
        """The tree over leaves that lie end to end in `data`. The last may be short."""
        tree = cls.__new__(cls)
        tree._build(Packed(data, leaf_bytes))
        return tree

    def inclusion_proof(self, index: int) -> list[bytes]:
        return inclusion_proof(self._subtree, index, self.size)

    def consistency_proof(self, old_size: int) -> list[bytes]:
        return consistency_proof(self._subtree, old_size, self.size)

    def _build(self, leaves: Inputs) -> None:
        self._levels = leaves.levels()
        self.size = len(self._levels[0]) // DIGEST_BYTES
        self.root = _join(_peaks(self._subtree, 0, self.size))

    def _subtree(self, level: int, index: int) -> bytes:
        return self._levels[level][index * DIGEST_BYTES : (index + 1) * DIGEST_BYTES]


class Frontier:
    """The right edge of a log, which is all that appending needs. The caller stores the rest."""

    __slots__ = ("_peaks", "size")

    def __init__(self) -> None:
        self.size = 0
        self._peaks: list[bytes] = []

    @classmethod
    def load(cls, size: int, subtrees: Subtrees) -> Self:
        if size < 0:
            raise ValueError(f"a log cannot have {size} leaves")
        frontier = cls()
        frontier.size = size
        frontier._peaks = _peaks(subtrees, 0, size)
        return frontier

    @property
    def root(self) -> bytes:
        return _join(self._peaks)

    def append(self, leaf: bytes) -> list[bytes]:
        """The leaf's hash, then each subtree that it completes.

        Item `level` of the result is the subtree `(level, old_size >> level)`.
        """
        completed = [leaf_hash(leaf)]
        while self.size >> (len(completed) - 1) & 1:
            completed.append(node_hash(self._peaks.pop(), completed[-1]))
        self._peaks.append(completed[-1])
        self.size += 1
        return completed


def inclusion_proof(subtrees: Subtrees, index: int, size: int) -> list[bytes]:
    """Shows that leaf `index` is in the log of the first `size` leaves."""
    if not 0 <= index < size:
        raise ValueError(f"a log of {size} leaves has no leaf {index}")
    return [_join(_peaks(subtrees, *span)) for span in _siblings(0, index, size)]


def consistency_proof(subtrees: Subtrees, old_size: int, size: int) -> list[bytes]:
    """Shows that the log of `size` leaves begins with the log of `old_size`."""
    if not 0 <= old_size <= size:
        raise ValueError(f"a log of {size} leaves never had {old_size}")
    if old_size in (0, size):
        return []
    level, index = _last_peak(old_size)
    # A peak that is the whole old log is left out, since the checker has its root.
    peak = [subtrees(level, index)] if index else []
    return peak + [_join(_peaks(subtrees, *span)) for span in _siblings(level, index, size)]


def verify_inclusion(
    leaf: bytes, index: int, size: int, proof: Sequence[bytes], root: bytes
) -> bool:
    """Whether `leaf` is at `index`. `size` and `root` must come from one trusted source."""
    if not (isinstance(leaf, bytes) and _well_formed((index, size), (root,), proof)):
        return False
    siblings = _siblings(0, index, size)
    if index >= size or len(proof) != len(siblings):
        return False
    node = leaf_hash(leaf)
    for (start, _), sibling in zip(siblings, proof, strict=True):
        node = node_hash(sibling, node) if start < index else node_hash(node, sibling)
    return node == root


def verify_consistency(
    old_size: int, old_root: bytes, size: int, root: bytes, proof: Sequence[bytes]
) -> bool:
    """Whether the log `(size, root)` only added leaves to the log `(old_size, old_root)`."""
    if not _well_formed((old_size, size), (old_root, root), proof) or old_size > size:
        return False
    if old_size == 0 and old_root != EMPTY_ROOT:
        return False
    if old_size == size:
        return not proof and old_root == root
    if old_size == 0:
        return not proof
    level, index = _last_peak(old_size)
    siblings = _siblings(level, index, size)
    hashes = proof if index else [old_root, *proof]
    if len(hashes) != 1 + len(siblings):
        return False
    old_node = node = hashes[0]
    for (start, _), sibling in zip(siblings, hashes[1:], strict=True):
        if start < old_size:
            old_node, node = node_hash(sibling, old_node), node_hash(sibling, node)
        else:
            node = node_hash(node, sibling)
    return old_node == old_root and node == root


def node_hash(left: bytes, right: bytes) -> bytes:
    return _NODE.digest(left + right)


def _peaks(subtrees: Subtrees, start: int, end: int) -> list[bytes]:
    """The complete subtrees that make up the node over leaves `start` to `end`, largest first."""
    peaks = []
    while start < end:
        level = (end - start).bit_length() - 1
        peaks.append(subtrees(level, start >> level))
        start += 1 << level
    return peaks


def _join(peaks: list[bytes]) -> bytes:
    if not peaks:
        return EMPTY_ROOT
    node = peaks[-1]
    for peak in reversed(peaks[:-1]):
        node = node_hash(peak, node)
    return node


def _last_peak(size: int) -> tuple[int, int]:
    """The level and index of the largest complete subtree that ends a log of `size` leaves."""
    level = (size & -size).bit_length() - 1
    return level, (size >> level) - 1


def _siblings(level: int, index: int, size: int) -> list[tuple[int, int]]:
    """The span of leaves under each sibling on the way from a subtree up to the root."""
    spans = []
    while 1 << level < size:
        start = (index ^ 1) << level
        if start < size:
            spans.append((start, min(start + (1 << level), size)))
        level += 1
        index >>= 1
    return spans


def _well_formed(numbers: Sequence[object], roots: Sequence[object], proof: object) -> bool:
    return (
        isinstance(proof, list | tuple)
        and len(proof) <= PROOF_HASHES_MAX
        and all(type(number) is int and 0 <= number <= LEAVES_MAX for number in numbers)
        and all(isinstance(item, bytes) and len(item) == DIGEST_BYTES for item in (*roots, *proof))
    )
