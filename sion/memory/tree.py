"""Every complete subtree of a log's Merkle tree, as one transaction sees them."""

from sion.crypto import merkle
from sion.memory.damage import Damage, span
from sion.store.records import Tables

HASHES = "hashes"


class Tree:
    def __init__(self, tables: Tables, size: int) -> None:
        self.size = size
        self._tables = tables
        self._edge: merkle.Frontier | None = None
        self._sound: set[tuple[int, int]] = set()

    def subtree(self, level: int, index: int) -> bytes:
        if (node := self._tables.get(HASHES, place(level, index))) is None:
            raise Damage(f"the hash of {span(index << level, index + 1 << level)} was dropped")
        return node

    def root(self, size: int) -> bytes:
        return merkle.Frontier.load(size, self.subtree).root

    def append(self, leaf: bytes) -> None:
        self._edge = self._edge or merkle.Frontier.load(self.size, self.subtree)
        for level, node in enumerate(self._edge.append(leaf)):
            self._tables.put(HASHES, place(level, self.size >> level), node)
        self.size += 1

    def check(self, number: int, leaf: bytes) -> None:
        """That it hashes up to its peak, and so is under each root that follows from this tree."""
        level, index, node = 0, number, merkle.leaf_hash(leaf)
        if node != self.subtree(level, index):
            raise Damage(f"atom {number} was edited")
        climbed = []
        while (index | 1) + 1 << level <= self.size and (level + 1, index >> 1) not in self._sound:
            sibling = self.subtree(level, index ^ 1)
            node = merkle.node_hash(*((sibling, node) if index & 1 else (node, sibling)))
            level, index = level + 1, index >> 1
            if node != self.subtree(level, index):
                below = span(index << level, index + 1 << level)
                raise Damage(f"one of {below} was edited, or a hash above them")
            climbed.append((level, index))
        self._sound.update(climbed)


def place(level: int, index: int) -> bytes:
    """In the order that subtrees are completed, so that appending touches only the last page."""
    return (index + 1 << level).to_bytes(8, "big") + bytes([level])
