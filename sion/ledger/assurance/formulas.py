"""Formulas: what must hold for a claim to be true."""

from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import lru_cache

from msgspec import Struct

from sion.crypto.hashing import Domain
from sion.crypto.keys import KeyPolicy
from sion.ledger.refusals import Refusal, Refused

NODES_MAX = 256
NESTING_MAX = 32

_ATOM = Domain("atom")


class AtomClass(IntEnum):
    CRYPTOGRAPHIC = 1
    SPECIFICATION = 2
    CODE = 3
    HARDWARE = 4
    INSTITUTIONAL = 5
    ECONOMIC = 6
    COMMITTEE = 7
    ADJUDICATOR = 8


def atom_id(atom_class: AtomClass, label: str) -> bytes:
    return _ATOM.digest(bytes([atom_class]) + label.encode())


class Atom(Struct, frozen=True):
    """Holds until that assumption is broken."""

    id: bytes


class Reference(Struct, frozen=True):
    """Holds as far as another claim does."""

    id: bytes


class And(Struct, frozen=True):
    parts: "tuple[Formula, ...]"


class Or(Struct, frozen=True):
    parts: "tuple[Formula, ...]"


Formula = bool | Atom | Reference | And | Or

MODULE_LATTICE = Atom(atom_id(AtomClass.CRYPTOGRAPHIC, "module-lattice"))
SHA2_256 = Atom(atom_id(AtomClass.CRYPTOGRAPHIC, "sha2-256"))


def signature_formula(policy: KeyPolicy) -> Formula:
    """What must hold for a signature to mean anything. Dual keys survive one broken scheme."""
    return Or((MODULE_LATTICE, SHA2_256)) if policy is KeyPolicy.DUAL else MODULE_LATTICE


def all_of(*parts: Formula) -> Formula:
    """A conjunction without nested conjunctions, constants or repeats."""
    return _build(And, parts, neutral=True)


def any_of(*parts: Formula) -> Formula:
    """A disjunction without nested disjunctions, constants or repeats."""
    return _build(Or, parts, neutral=False)


def _build(group: type[And] | type[Or], parts: tuple[Formula, ...], neutral: bool) -> Formula:
    kept: dict[Formula, None] = {}
    pending = list(reversed(parts))
    while pending:
        part = pending.pop()
        if isinstance(part, And | Or) and isinstance(part, group):
            pending += reversed(part.parts)
        elif part is (not neutral):
            return part
        elif part is not neutral:
            check_formula(part)  # before hashing it, which recurses
            kept[part] = None
    return group(tuple(kept)) if len(kept) > 1 else next(iter(kept), neutral)


def nodes(formula: Formula) -> Iterator[Formula]:
    """Each node, a group before its parts."""
    pending = [formula]
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, And | Or):
            pending += reversed(node.parts)


def atoms_in(formula: Formula) -> list[bytes]:
    """The atoms that it names directly, each once."""
    return list(dict.fromkeys(node.id for node in nodes(formula) if isinstance(node, Atom)))


def references_in(formula: Formula) -> list[bytes]:
    return list(dict.fromkeys(node.id for node in nodes(formula) if isinstance(node, Reference)))


def holds(formula: Formula, leaf_holds: Callable[[Atom | Reference], bool]) -> bool:
    if isinstance(formula, And | Or):
        combine = all if isinstance(formula, And) else any
        return combine(holds(part, leaf_holds) for part in formula.parts)
    return formula if isinstance(formula, bool) else leaf_holds(formula)


def check_formula(formula: Formula) -> None:
    """Raises `Refused` at the first node past a limit, however large the formula is."""
    pending, count = [(formula, 0)], 1
    while pending:
        node, nesting = pending.pop()
        if isinstance(node, And | Or):
            count += len(node.parts)
            _check_limits(count, nesting + 1)
            pending += ((part, nesting + 1) for part in node.parts)


def _check_limits(count: int, nesting: int) -> None:
    if nesting > NESTING_MAX:
        raise Refused(Refusal.FORMULA_TOO_DEEP, NESTING_MAX)
    if count > NODES_MAX:
        raise Refused(Refusal.FORMULA_TOO_LARGE, NODES_MAX)


def encode_formula(formula: Formula) -> bytes:
    check_formula(formula)
    return b"".join(map(_encode_node, nodes(formula)))


def _encode_node(node: Formula) -> bytes:
    if isinstance(node, bool):
        return b"t" if node else b"f"
    if isinstance(node, And | Or):
        return (b"&" if isinstance(node, And) else b"|") + bytes([len(node.parts)])
    if len(node.id) != 32:
        raise Refused(Refusal.MALFORMED_CLAIM)
    return (b"a" if isinstance(node, Atom) else b"c") + node.id


def read_formula(data: bytes, start: int) -> tuple[Formula, int]:
    """The formula at `start`, and where it ends. Raises `Refused`."""
    at, count = start, 1

    def read(nesting: int) -> Formula:
        nonlocal at, count
        tag = data[at : at + 1]
        at += 1
        if tag in (b"t", b"f"):
            return tag == b"t"
        if tag in (b"a", b"c") and at + 32 <= len(data):
            at += 32
            return (Atom if tag == b"a" else Reference)(data[at - 32 : at])
        if tag not in (b"&", b"|") or at == len(data) or data[at] == 0:
            raise Refused(Refusal.MALFORMED_CLAIM)
        parts = data[at]
        at += 1
        count += parts
        _check_limits(count, nesting + 1)
        return (And if tag == b"&" else Or)(tuple([read(nesting + 1) for _ in range(parts)]))

    return read(0), at


@lru_cache(256)
def decode_formula(data: bytes) -> Formula:
    return read_formula(data, 0)[0]
