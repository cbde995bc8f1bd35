"""A memory log's atoms and every complete subtree of their Merkle tree, in one database."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Self

from sion.client.sentences.phrases import counted, listed
from sion.crypto import merkle
from sion.ledger.fields import short
from sion.ledger.logs import CommitLog, LogHead
from sion.memory.atoms import MemoryAtom, leaf_of
from sion.store.files import StoreError, locked, sion_home
from sion.store.records import Records, Tables

MEMORY_VERSION = 1
RECHECKED_ATOMS = 1024
"""A commit also checks this many atoms before the new ones, which is all of a small log."""

_ATOMS, _HASHES, _COUNTS = "atoms", "hashes", "counts"
_SIZE = b"size"


class LogDamaged(StoreError):
    """The atoms here are not those that were written, or not those that the head commits to."""


def log_folder(log: bytes) -> Path:
    return sion_home() / "memory" / log.hex()


class MemoryLog:
    """Atoms are numbered from 0. Processes may share a log, and each opens it once.

    Read a head from the ledger before the call that takes it, or under `exclusive`.
    """

    def __init__(self, identifier: bytes) -> None:
        self.id, self.folder = identifier, log_folder(identifier)
        self._records = Records(self.folder, MEMORY_VERSION, (_ATOMS, _HASHES, _COUNTS))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return self._records.read(_size)

    def close(self) -> None:
        self._records.close()

    def exclusive(self) -> AbstractContextManager[None]:
        """Held from reading the head to acting on it, so that no commit or seal comes between."""
        return locked(self.folder / "writer.lock")

    def append(self, atoms: Iterable[MemoryAtom], head: LogHead) -> int:
        """Keeps all of them durably, or none. Returns the number of the first."""
        encoded = [atom.encode() for atom in atoms]

        def write(tables: Tables) -> int:
            self._check_root(tables, head)
            first = _size(tables)
            edge = merkle.Frontier.load(first, self._subtrees(tables))
            for number, atom in enumerate(encoded, first):
                tables.put(_ATOMS, _number(number), atom)
                for level, node in enumerate(edge.append(leaf_of(atom))):
                    tables.put(_HASHES, _place(level, number >> level), node)
            tables.put(_COUNTS, _SIZE, _number(edge.size))
            return first

        return self._records.write(write)

    def atoms(self, start: int, end: int) -> list[MemoryAtom]:
        """Each is checked against its stored hash. `audit` ties those to the head."""

        def read(tables: Tables) -> list[MemoryAtom]:
            numbers = range(start, min(end, _size(tables)))
            return list(map(MemoryAtom.decode, self._intact(tables, numbers)))

        return self._records.read(read)

    def audit(self, head: LogHead) -> None:
        """Hashes every atom again, and raises LogDamaged with those that are wrong."""
        self._records.read(lambda tables: self._rehash(tables, head, 0))

    def commit_operation(self, head: LogHead, *, seal: bool = False) -> CommitLog:
        """Moves the head to the log's end, and leaves its index and manifest as they are."""

        def read(tables: Tables) -> CommitLog:
            edge = self._rehash(tables, head, max(0, head.size - RECHECKED_ATOMS))
            size, root = edge.size, edge.root
            proof = merkle.consistency_proof(self._subtrees(tables), head.size, size)
            if not merkle.verify_consistency(head.size, head.root, size, root, proof):
                raise self._damaged("its stored hashes do not extend the head on the ledger")
            return CommitLog(self.id, size, root, tuple(proof), head.index, head.manifest, seal)

        return self._records.read(read)

    def _rehash(self, tables: Tables, head: LogHead, start: int) -> merkle.Frontier:
        self._check_root(tables, head)
        subtrees, size = self._subtrees(tables), _size(tables)
        edge = merkle.Frontier.load(start, subtrees)
        for first in range(start, size, RECHECKED_ATOMS):
            numbers = range(first, min(size, first + RECHECKED_ATOMS))
            for number, atom in zip(numbers, self._intact(tables, numbers), strict=True):
                for level, node in enumerate(edge.append(leaf_of(atom))):
                    if level and node != subtrees(level, number >> level):
                        span = _span(number + 1 - (1 << level), number + 1)
                        raise self._damaged(f"one of {span} was edited, or a hash above them")
        return edge

    def _intact(self, tables: Tables, numbers: range) -> list[bytes]:
        subtrees, atoms, faults = self._subtrees(tables), [], []
        for number in numbers:
            if (atom := tables.get(_ATOMS, _number(number))) is None:
                faults.append(f"atom {number} was dropped")
            elif merkle.leaf_hash(leaf_of(atom)) != subtrees(0, number):
                faults.append(f"atom {number} was edited")
            else:
                atoms.append(atom)
        if faults:
            raise self._damaged(listed(faults, ", "))
        return atoms

    def _check_root(self, tables: Tables, head: LogHead) -> None:
        size = _size(tables)
        if tables.get(_ATOMS, _number(size)) is not None:
            raise self._damaged(f"it counts {counted(size, 'atom')} and holds more")
        if size < head.size:
            raise self._damaged(f"it lacks {_span(size, head.size)}, which the ledger's head has")
        if merkle.Frontier.load(head.size, self._subtrees(tables)).root != head.root:
            raise self._damaged(f"what it has as {_span(0, head.size)} is not what was committed")

    def _subtrees(self, tables: Tables) -> merkle.Subtrees:
        def subtree(level: int, index: int) -> bytes:
            if (node := tables.get(_HASHES, _place(level, index))) is None:
                span = _span(index << level, index + 1 << level)
                raise self._damaged(f"the hash of {span} was dropped")
            return node

        return subtree

    def _damaged(self, how: str) -> LogDamaged:
        return LogDamaged(
            f"memory log {short(self.id)} is damaged: {how}; restore {self.folder} from a backup"
        )


def _size(tables: Tables) -> int:
    return int.from_bytes(tables.get(_COUNTS, _SIZE) or b"", "big")


def _number(number: int) -> bytes:
    return number.to_bytes(8, "big")


def _place(level: int, index: int) -> bytes:
    """In the order that subtrees are completed, so that appending touches only the last page."""
    return _number(index + 1 << level) + bytes([level])


def _span(start: int, end: int) -> str:
    return f"atom {start}" if end == start + 1 else f"atoms {start} to {end - 1}"
