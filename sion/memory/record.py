"""Entries in the log. Each save is an atom that revises the last, so none is ever rewritten.

An entry's id is the number of its first atom, and all its atoms have the subject `KIND-ID`.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar, cast

import msgspec
from msgspec.structs import replace

from sion.errors import SionError
from sion.memory import notes
from sion.memory.atoms import SEARCHED, Atom, Origin, of_kind, of_subject
from sion.memory.contents import Contents
from sion.memory.entries import (
    ENTRY_KINDS,
    Entry,
    Journal,
    Objective,
    Reverie,
    Task,
    Todo,
    artifacts_in,
    under,
)

RELATION = "says"

E = TypeVar("E", bound=Entry)
E_co = TypeVar("E_co", bound=Entry, covariant=True)


class NoEntry(SionError):
    pass


@dataclass(frozen=True)
class Saved(Generic[E_co]):
    id: int
    number: int
    """The atom of this save."""
    entry: E_co
    origin: Origin
    """Of this save. It keeps the marks of the text that it kept."""
    created_seconds: float

    @property
    def name(self) -> str:
        return f"{self.entry.KIND}-{self.id}"


def current(kind: str) -> str:
    """The label of those that are neither deleted nor superseded."""
    return f"current {kind}"


def deleted(kind: str) -> str:
    return f"deleted {kind}"


def from_atom(number: int, atom: Atom) -> Saved[Entry] | None:
    """None if the atom is no entry's."""
    if (kind := ENTRY_KINDS.get(atom.kind)) is None:
        return None
    entry = msgspec.convert(atom.details | {"text": atom.value}, kind)
    identifier = int(atom.subject.rpartition("-")[2])
    return Saved(identifier, number, entry, atom.origin, atom.details["created_seconds"])


def read(contents: Contents, kind: type[E], numbers: Iterable[int]) -> Iterator[Saved[E]]:
    for number, atom in contents.kept(numbers):
        if (saved := from_atom(number, atom)) and isinstance(saved.entry, kind):
            yield cast("Saved[E]", saved)


def listing(contents: Contents, kind: type[E], label: str | None = None) -> Iterator[Saved[E]]:
    """By default all that are not erased. The one that was saved last comes first."""
    return read(contents, kind, contents.labelled(label or of_kind(kind.KIND)))


def reveries(contents: Contents, label: str | None = None) -> list[Saved[Reverie]]:
    """By default the current ones, in the order in which they are shown."""
    found = listing(contents, Reverie, label or current(Reverie.KIND))
    return sorted(found, key=lambda each: (each.entry.section, each.entry.position, each.id))


def get(contents: Contents, kind: type[E], identifier: int) -> Saved[E]:
    """As it stands, even if it is deleted or superseded."""
    for saved in listing(contents, kind, of_subject(f"{kind.KIND}-{identifier}")):
        return saved
    raise NoEntry(f"there is no {kind.KIND} {identifier}")


def history(contents: Contents, saved: Saved[E]) -> list[Saved[E]]:
    """Every save that was not erased, oldest first."""
    return list(read(contents, type(saved.entry), contents.about(saved.name, RELATION)))


def saves_of(contents: Contents, number: int) -> list[int]:
    """The atoms of that one's entry, or itself if it is no entry's."""
    saved = (atom := contents.get(number)) and from_atom(number, atom)
    return [each.number for each in history(contents, saved)] if saved else [number]


def add(contents: Contents, entry: E, origin: Origin) -> Saved[E]:
    saved = Saved(contents.size, contents.size, entry, origin, origin.at_seconds)
    _append(contents, saved, ())
    return saved


def save(contents: Contents, before: Saved[E], entry: E, origin: Origin) -> Saved[E]:
    """`before` is as it stands in this transaction.

    It keeps its marks, but what a person rewrites in every part is no longer from outside.
    """
    marks = before.origin
    is_rewritten = origin.session is None and _parts(entry).isdisjoint(_parts(before.entry))
    origin = replace(
        origin,
        outside=origin.outside or (None if is_rewritten else marks.outside),
        confidential=origin.confidential or marks.confidential,
    )
    saved = Saved(before.id, contents.size, entry, origin, before.created_seconds)
    _append(contents, saved, [before.number])
    if isinstance(entry, Objective) and entry.deleted:
        _detach_todos(contents, saved.id, origin)
    return saved


def edit(contents: Contents, before: Saved[E], changes: dict[str, object], by: Origin) -> Saved[E]:
    """For fields that come from outside the program. The caller says which may change."""
    try:
        entry = msgspec.convert(msgspec.to_builtins(before.entry) | changes, type(before.entry))
    except msgspec.ValidationError as error:
        raise SionError(f"cannot change {before.name}: {error}") from None
    return save(contents, before, entry, by)


def supersede(contents: Contents, earlier: Sequence[int], by: Saved[Journal]) -> None:
    for identifier in dict.fromkeys(earlier):
        old = get(contents, Journal, identifier)
        if old.id == by.id or not old.entry.is_current:
            raise SionError(f"{old.name} is not a current entry that {by.name} could replace")
        save(contents, old, replace(old.entry, superseded_by=by.id), by.origin)


def erase(contents: Contents, number: int, reason: str, origin: Origin) -> list[int]:
    """Destroys an atom's text, or if it is an entry's, that of every save. Returns those atoms."""
    objective = next(read(contents, Objective, [number]), None)
    notes.erase(contents, numbers := saves_of(contents, number), reason, origin)
    if objective:
        _detach_todos(contents, objective.id, origin)
    return numbers


def _parts(entry: Entry) -> set[str]:
    """Those that can hold a stranger's words."""
    rest = (entry.result, *entry.attachments) if isinstance(entry, Task) else entry.names
    return {entry.text, *(each for each in rest if [each] != artifacts_in(each))} - {""}


def _detach_todos(contents: Contents, objective: int, origin: Origin) -> None:
    unmarked = replace(origin, outside=None, confidential=None)  # no word of theirs changes
    for todo in list(listing(contents, Todo, under(objective))):
        save(contents, todo, replace(todo.entry, objective=None), unmarked)


def _append(contents: Contents, saved: Saved[Entry], revises: Sequence[int]) -> None:
    (entry := saved.entry).check()
    objective = entry.objective if isinstance(entry, Todo) and not entry.deleted else None
    if objective is not None and get(contents, Objective, objective).entry.deleted:
        raise NoEntry(f"objective {objective} is deleted; file the todo under none")
    details = msgspec.to_builtins(entry) | {"created_seconds": saved.created_seconds}
    atom = Atom(
        entry.KIND, saved.name, RELATION, details.pop("text"), saved.origin, details=details
    )
    labels = [SEARCHED, current(entry.KIND), *entry.labels()] if entry.is_current else []
    contents.append(atom, labels + [deleted(entry.KIND)] * entry.deleted, revises=revises)
