"""Holding a log to its head on the ledger: complete recall, the next commit, and an audit.

The head's index maps a subject and relation to a digest of their atoms' list, and an atom to that
of its revisions. It follows from the stubs, so it can be moved to any size: forward for a commit,
and back if that commit never ran.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from sion.client.sentences.phrases import listed
from sion.crypto import merkle
from sion.crypto.hashing import DIGEST_BYTES, NO_DIGEST, Domain
from sion.ledger.logs import CommitLog, LogHead
from sion.memory.atoms import Atom, leaf_of, revisions_key, topic_key
from sion.memory.contents import COMMITS, FACTS, LABELS, LISTS, Contents, label_place, packed
from sion.memory.damage import Damage, span
from sion.memory.index import EMPTY, Index

RECHECKED_ATOMS = 64
"""A commit also reads this many atoms before the new ones."""

_LIST = Domain("memory list")
_INDEXED = b"indexed"
_FAULTS_NAMED_MAX = 10


@dataclass(frozen=True)
class Recalled:
    number: int
    atom: Atom | None
    """None if it was erased."""
    revisions: list[int]
    recorded_pulse: int | None
    """That of the first commit that is known here to hold it. None while it is uncommitted."""


@dataclass(frozen=True)
class Recall:
    committed: list[Recalled]
    uncommitted: list[Recalled]
    complete_as_of: int | None
    """The head's size, if no committed atom or revision can be missing."""


def check_head(contents: Contents, head: LogHead) -> None:
    """That the tree here begins with the ledger's. Read the head before the transaction begins."""
    contents.check_end()
    if contents.size < head.size:
        raise Damage(f"it lacks {span(contents.size, head.size)}, which the ledger's head has")
    if contents.tree.root(head.size) != head.root:
        raise Damage(f"what it has as {span(0, head.size)} is not what was committed")


def note_commit(contents: Contents, size: int, pulse: int) -> None:
    if size and contents.tables.get(COMMITS, packed(size)) is None:
        contents.tables.put(COMMITS, packed(size), packed(pulse))


def recalled(contents: Contents, head: LogHead, numbers: Iterable[int]) -> list[Recalled]:
    newest = head.committed_at

    def pulse(number: int) -> int | None:
        if number >= head.size:
            return None
        noted = next(contents.tables.scan(COMMITS, start=packed(number + 1)), None)
        return min(int.from_bytes(noted[1], "big"), newest) if noted else newest

    return [Recalled(n, contents.get(n), contents.revisions(n), pulse(n)) for n in numbers]


def recall(contents: Contents, head: LogHead, subject: str, relation: str) -> Recall:
    """It writes only if the index is not at the head."""
    root, index = _align(contents, head), Index(contents.tables)

    def proved(key: bytes, what: str) -> list[int]:
        numbers = contents.listed(key)
        held = (number for number in numbers if number < _indexed_size(head))
        if index.get(root, key) != _extended(contents, None, held):
            raise Damage(f"its list of {what} is not the one that was committed")
        return numbers

    numbers = proved(topic_key(subject, relation), "the atoms on this subject and relation")
    for number in numbers:
        proved(revisions_key(number), f"the revisions of atom {number}")
    found = recalled(contents, head, numbers)
    cut = sum(number < head.size for number in numbers)
    is_complete = _indexed_size(head) == head.size
    return Recall(found[:cut], found[cut:], head.size if is_complete else None)


def commit_operation(contents: Contents, log: bytes, head: LogHead) -> CommitLog:
    """Moves the head to the log's end, and leaves its manifest as it is."""
    _align(contents, head)
    size, tree = contents.size, contents.tree
    _read_all(contents, max(0, head.size - RECHECKED_ATOMS))
    proof = merkle.consistency_proof(tree.subtree, head.size, size)
    if not merkle.verify_consistency(head.size, head.root, size, root := tree.root(size), proof):
        raise Damage("its stored hashes do not extend the head on the ledger")
    return CommitLog(log, size, root, tuple(proof), _move_index(contents, size), head.manifest)


def audit(contents: Contents, head: LogHead) -> None:
    """Reads every atom and every listing again."""
    check_head(contents, head)
    _read_all(contents, 0)
    Index(contents.tables).check(_align(contents, head))
    lists: set[bytes] = set()
    labels: dict[int, tuple[bytes, ...]] = {}
    for number in range(contents.size):
        stub = contents.row(number).stub
        lists.update(key + packed(number) for key in stub.keys)
        labels[number] = stub.labels
        for earlier in stub.revises:
            labels.pop(earlier, None)
    places = {label_place(label, number) for number, own in labels.items() for label in own}
    for table, expected in ((LISTS, lists), (LABELS, places)):
        if {key for key, _ in contents.tables.scan(table)} != expected:
            raise Damage(f"its {table} do not follow from its atoms")


def _read_all(contents: Contents, start: int) -> None:
    faults: dict[str, None] = {}
    for number in range(start, contents.size):
        try:
            contents.text(number)
        except Damage as damage:
            faults[str(damage)] = None
            if len(faults) == _FAULTS_NAMED_MAX:
                break
    if faults:
        raise Damage(listed(list(faults), ", "))


def _indexed_size(head: LogHead) -> int:
    """Another program may have committed without an index."""
    return head.size if head.index else 0


def _align(contents: Contents, head: LogHead) -> bytes:
    check_head(contents, head)
    note_commit(contents, head.size, head.committed_at)
    if (root := _move_index(contents, _indexed_size(head))) != (head.index or EMPTY):
        raise Damage("its index is not the one that was committed")
    return root


def _move_index(contents: Contents, size: int) -> bytes:
    stored = contents.tables.get(FACTS, _INDEXED) or EMPTY
    root, old_size = stored[:DIGEST_BYTES], int.from_bytes(stored[DIGEST_BYTES:], "big")
    if size == old_size:
        return root
    if old_size > contents.size:
        raise Damage(f"it lacks {span(contents.size, old_size)}, which its index has")
    between: defaultdict[bytes, list[int]] = defaultdict(list)
    for number in range(*sorted((old_size, size))):
        for key in contents.row(number).stub.keys:
            between[key].append(number)

    def change(key: bytes, digest: bytes | None) -> bytes | None:
        if size > old_size:
            return _extended(contents, digest, between[key])
        return _extended(contents, None, (n for n in contents.listed(key) if n < size))

    root = Index(contents.tables).update(root, between, change)
    contents.tables.put(FACTS, _INDEXED, root + packed(size))
    return root


def _extended(contents: Contents, digest: bytes | None, numbers: Iterable[int]) -> bytes | None:
    """A list's digest is a chain, so that one more atom costs one hash."""
    for number in numbers:
        leaf = leaf_of(contents.row(number).encoded)
        digest = _LIST.digest((digest or NO_DIGEST) + packed(number) + leaf)
    return digest
