"""A log's atoms and their listings, as one transaction sees them. All that it gives is checked."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import msgspec

from sion.client.sentences.phrases import counted
from sion.errors import SionError
from sion.memory.atoms import (
    CORE,
    CORE_KINDS,
    Atom,
    Stub,
    label_key,
    leaf_of,
    of_kind,
    of_subject,
    revisions_key,
    text_digest,
    topic_key,
    unsalted,
)
from sion.memory.damage import Damage
from sion.memory.index import NODES
from sion.memory.texts import Texts
from sion.memory.tree import HASHES, Tree
from sion.store.records import Tables

STUBS, LISTS, LABELS, ERASING, COMMITS, FACTS = _OWN = (
    *("stubs", "lists", "labels", "erasing", "commits", "facts"),
)
TABLES = (*_OWN, HASHES, NODES)

_SIZE, _TEXTS_END = b"size", b"texts end"
_LAST = 2**64 - 1
_stub_decoder = msgspec.msgpack.Decoder(Stub)


class Kept(NamedTuple):
    number: int
    atom: Atom


class Row(NamedTuple):
    encoded: bytes
    stub: Stub
    place: tuple[int, int]
    """Its text's offset and length."""


class Contents:
    """Atoms are numbered from 0. One is in force until another revises it."""

    def __init__(self, tables: Tables, texts: Texts) -> None:
        self.tables = tables
        self.tree = Tree(tables, self._count(_SIZE))
        self._texts = texts
        self._texts_end = self._count(_TEXTS_END)
        self._new_texts = bytearray()
        self._size_at_start = self.size

    @property
    def size(self) -> int:
        """Also the number that the next atom gets."""
        return self.tree.size

    def get(self, number: int) -> Atom | None:
        """None if it was erased."""
        text = self.text(number)
        return None if text is None else unsalted(text)

    def kept(self, numbers: Iterable[int]) -> Iterator[Kept]:
        """But for those that were erased."""
        return (Kept(number, atom) for number in numbers if (atom := self.get(number)))

    def labelled(self, label: str, before: int = _LAST) -> Iterator[int]:
        """The atoms in force that have it, newest first."""
        key = label_key(label)
        for found, _ in self.tables.scan(LABELS, key, label_place(key, min(before, _LAST))):
            if (number := _LAST - _number(found)) == before:
                continue
            if key not in self._named(number).labels or self.revisions(number):
                raise Damage(f"atom {number} is listed where it does not belong")
            yield number

    def count(self, label: str, most: int) -> int:
        """Of the atoms in force that have it, up to `most`, without reading them."""
        return sum(1 for _ in islice(self.tables.scan(LABELS, label_key(label)), most))

    def listed(self, key: bytes) -> list[int]:
        """All that the proved index has or will have under a key, oldest first."""
        for number in (numbers := self.listed_unchecked(key)):
            if key not in self._named(number).keys:
                raise Damage(f"atom {number} is listed where it does not belong")
        return numbers

    def listed_unchecked(self, key: bytes) -> list[int]:
        return [_number(found) for found, _ in self.tables.scan(LISTS, key)]

    def about(self, subject: str, relation: str) -> list[int]:
        """In force or not, oldest first."""
        return self.listed(topic_key(subject, relation))

    def revisions(self, number: int) -> list[int]:
        """The atoms that put this one out of force."""
        return self.listed(revisions_key(number))

    def append(
        self,
        atom: Atom,
        labels: Iterable[str] = (),
        *,
        revises: Sequence[int] = (),
        erases: Sequence[int] = (),
    ) -> int:
        """It also gets the labels of its kind and its subject, and `CORE` if it belongs there."""
        atom.check()
        own = [of_kind(atom.kind), of_subject(atom.subject), *labels]
        own += [CORE] * (atom.kind in CORE_KINDS and atom.origin.is_unmarked)
        stub = Stub(
            text_digest(text := atom.salted()),
            topic_key(atom.subject, atom.relation),
            tuple(sorted(set(map(label_key, own)))),
            tuple(sorted({*revises, *erases})),
            tuple(sorted(set(erases))),
        )
        return self.append_encoded(msgspec.msgpack.encode(stub), text)

    def append_encoded(self, encoded: bytes, text: bytes | None) -> int:
        """As `row` and `text` gave it, for a copy of a log."""
        stub, number, tables = _stub_decoder.decode(encoded), self.size, self.tables
        if number == self._size_at_start:
            self.check_end()
        for earlier in stub.revises:
            row = self.row(earlier)
            for label in row.stub.labels:
                tables.delete(LABELS, label_place(label, earlier))
            if earlier in stub.erases:
                tables.put(ERASING, packed(earlier), b"")
        offset = self._texts_end + len(self._new_texts)
        self._new_texts += text or b""
        tables.put(STUBS, packed(number), packed(offset) + packed(len(text or b"")) + encoded)
        for key in stub.keys:
            tables.put(LISTS, key + packed(number), b"")
        for label in stub.labels:
            tables.put(LABELS, label_place(label, number), b"")
        self.tree.append(leaf_of(encoded))
        return number

    def check_end(self) -> None:
        """A count that is too low would have the next atom overwrite others."""
        if self.tables.get(STUBS, packed(self.size)) is not None:
            raise Damage(f"it counts {counted(self.size, 'atom')} and holds more")
        last = self._size_at_start - 1
        if self._texts_end != (sum(self.row(last).place) if last >= 0 else 0):
            raise Damage("its texts do not end where its last atom's does")

    def flush(self) -> None:
        """Before the transaction commits, so that no stub is ever without its text."""
        if self.size > self._size_at_start:
            self._texts.end_with(self._texts_end, self._new_texts)
            self.tables.put(FACTS, _SIZE, packed(self.size))
            self.tables.put(FACTS, _TEXTS_END, packed(self._texts_end + len(self._new_texts)))

    def row(self, number: int) -> Row:
        if not 0 <= number < self.size:
            raise SionError(f"there is no atom {number}; the log has {self.size}, from 0")
        if (row := self.tables.get(STUBS, packed(number))) is None:
            raise Damage(f"atom {number} was dropped")
        self.tree.check(number, leaf_of(encoded := row[16:]))
        return Row(encoded, _stub_decoder.decode(encoded), (_number(row[:8]), _number(row[:16])))

    def is_erased(self, number: int) -> bool:
        return any(number in self.row(later).stub.erases for later in self.revisions(number))

    def text(self, number: int) -> bytes | None:
        """None only if a later atom says that it erased this one."""
        _, stub, (offset, length) = self.row(number)
        if self.is_erased(number):
            return None
        if number >= self._size_at_start:
            start = offset - self._texts_end
            text = bytes(self._new_texts[start : start + length])
        else:
            text = self._texts.read(offset, length)
        if text_digest(text) != stub.text:
            raise Damage(f"atom {number} was {'edited' if any(text) else 'dropped'}")
        return text

    def _named(self, number: int) -> Stub:
        """By a listing, so it should be there."""
        if number >= self.size:
            raise Damage(f"atom {number} was dropped")
        return self.row(number).stub

    def _count(self, key: bytes) -> int:
        return _number(self.tables.get(FACTS, key) or b"")


def packed(number: int) -> bytes:
    return number.to_bytes(8, "big")


def label_place(label: bytes, number: int) -> bytes:
    return label + packed(_LAST - number)


def _number(ending: bytes) -> int:
    return int.from_bytes(ending[-8:], "big")
