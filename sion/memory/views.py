"""Entries and what stands behind them, as the JSON that people are shown."""

import heapq
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from sion.memory import record
from sion.memory.atoms import Atom, of_kind
from sion.memory.contents import Contents
from sion.memory.curation import Invalid, parse_id, refusing
from sion.memory.entries import (
    Entry,
    Journal,
    Objective,
    Reverie,
    Task,
    Todo,
    section_path,
    still_open,
)
from sion.memory.record import NoEntry, Saved

ROWS_DEFAULT = 100
ROWS_MAX = 1000
CURSOR_MAX = 2**62

View = dict[str, Any]

FILTERS: dict[type[Entry], tuple[str, ...]] = {
    Reverie: ("deleted", "section"),
    Journal: ("deleted", "history"),
    Task: ("deleted",),
    Todo: ("deleted", "open"),
    Objective: ("deleted", "open"),
}
"""The fields of a `Query` that each kind's list takes, besides those for paging."""


class Query(Struct, frozen=True):
    limit: int = ROWS_DEFAULT
    cursor: int | None = None
    deleted: bool = False
    open: bool = False
    history: bool = False
    """The superseded and the deleted too."""
    section: str | None = None
    """With the sections below it."""

    def __post_init__(self) -> None:
        if not 0 < self.limit <= ROWS_MAX:
            raise Invalid(f"a limit is 1 to {ROWS_MAX}")
        if not 0 <= (self.cursor or 0) <= CURSOR_MAX:
            raise Invalid("that is no cursor; give the one that the last page ended with")
        if self.deleted + self.open + self.history > 1:
            raise Invalid("those filters exclude each other; give one")


class Listing(NamedTuple):
    rows: list[View]
    next_cursor: int | None = None


def entries(contents: Contents, kind: type[Entry], query: Query) -> Listing:
    """Reveries come by section and position, the journal's newest first, and of the others the
    last one saved."""
    label = record.current(kind.KIND)
    if query.deleted:
        label = record.deleted(kind.KIND)
    elif query.open or query.history:
        label = still_open(kind.KIND) if query.open else of_kind(kind.KIND)
    if kind is Reverie:
        return paged(_reveries(contents, label, query.section), query)
    if kind is Journal:
        before = contents.size if query.cursor is None else query.cursor
        older = (each for each in _by_creation(contents, label) if each.id < before)
        page = list(islice(older, query.limit + 1))
        rows = [_row(contents, each) for each in page[: query.limit]]
        return Listing(rows, page[-2].id if len(page) > query.limit else None)
    numbers, cursor = _numbers(contents, label, query)
    return Listing([_row(contents, each) for each in record.read(contents, kind, numbers)], cursor)


def entry(contents: Contents, saved: Saved[Entry]) -> View:
    """Its row, and for a reverie the sources too."""
    view = _row(contents, saved)
    if isinstance(reverie := saved.entry, Reverie):
        filed = _reveries(contents, record.current(Reverie.KIND), reverie.section)
        view = next((each for each in filed if each["id"] == saved.name), view)
        view["sources"] = [_source(number, contents.get(number)) for number in reverie.sources]
    return view


def revisions(contents: Contents, saved: Saved[Entry], query: Query) -> Listing:
    """Every save, oldest first, with the entry on both sides of it."""
    saves = record.history(contents, saved)
    sides = [None, *(_fields(each.entry) for each in saves)]
    rows = (
        {"atom": each.number, **asdict(each.origin), "before": before, "after": after}
        for each, before, after in zip(saves, sides, sides[1:], strict=False)
    )
    return paged(rows, query)


def dreams(contents: Contents, query: Query) -> Listing:
    """The dream's runs, newest first. What one rejected is among its details."""
    numbers, cursor = _numbers(contents, of_kind("dream"), query)
    rows = [
        {"atom": n, "at_seconds": run.origin.at_seconds, "text": run.value, "details": run.details}
        for n, run in contents.kept(numbers)
    ]
    return Listing(rows, cursor)


def findings(contents: Contents, most: int) -> list[View]:
    """Newest first."""
    return [
        {
            "type": atom.relation,
            "atom": number,
            **asdict(atom.origin),
            "page": atom.subject,
            "text": atom.value,
            "sources": atom.sources,
        }
        for number, atom in contents.kept(islice(contents.labelled(of_kind("finding")), most))
    ]


def paged(rows: Iterable[View], query: Query) -> Listing:
    """For short lists, whose cursor is an offset."""
    end = (start := query.cursor or 0) + query.limit
    page = list(islice(rows, start, end + 1))
    return Listing(page[: query.limit], end if len(page) > query.limit else None)


def _numbers(contents: Contents, label: str, query: Query) -> tuple[list[int], int | None]:
    """The cursor is an atom's number, so what is added meanwhile shifts no page."""
    before = contents.size if query.cursor is None else query.cursor
    numbers = list(islice(contents.labelled(label, before), query.limit + 1))
    return numbers[: query.limit], numbers[-2] if len(numbers) > query.limit else None


def _by_creation(contents: Contents, label: str) -> Iterator[Saved[Journal]]:
    """Newest first. No id is above its save's number, so an edited one waits for its turn."""
    waiting: list[tuple[int, Saved[Journal]]] = []
    for saved in record.listing(contents, Journal, label):
        heapq.heappush(waiting, (-saved.id, saved))
        while waiting and waiting[0][1].id >= saved.number:
            yield heapq.heappop(waiting)[1]
    yield from (saved for _, saved in sorted(waiting))


def _reveries(contents: Contents, label: str, section: str | None) -> Iterator[View]:
    with refusing():
        within = "" if section is None else f"{section_path(section)}/"
    place, last_section = 0, None
    for saved in record.reveries(contents, label):
        place = place + 1 if saved.entry.section == last_section else 0
        last_section = saved.entry.section
        if f"{last_section}/".startswith(within):
            yield _row(contents, saved) | {"position": None if saved.entry.deleted else place}


def _row(contents: Contents, saved: Saved[Entry]) -> View:
    origin = saved.origin
    view = {
        "id": saved.name,
        **_fields(saved.entry),
        "created_seconds": saved.created_seconds,
        "updated_seconds": origin.at_seconds,
        "updated_by": origin.by,
        "outside": origin.outside,
        "confidential": origin.confidential,
    }
    if isinstance(saved.entry, Journal):
        view["linked_tasks"] = list(_tasks_among(contents, saved.entry.references))
    elif isinstance(saved.entry, Reverie):
        view["position"] = None
    return view


def _fields(of: Entry) -> View:
    fields = asdict(of)
    match of:
        case Reverie():
            del fields["position"]
            fields["strength"] = "durable" if fields.pop("durable") else "fragile"
            fields["source_count"] = len(fields.pop("sources"))
        case Journal(superseded_by=int(later)):
            fields["superseded_by"] = f"{Journal.KIND}-{later}"
        case Todo(objective=int(objective)):
            fields["objective"] = f"{Objective.KIND}-{objective}"
    return fields


def _tasks_among(contents: Contents, references: Iterable[str]) -> Iterator[str]:
    for name in references:
        with suppress(NoEntry):
            if name.lower().startswith(Task.KIND):
                yield record.get(contents, Task, parse_id(Task, name)).name


def _source(number: int, atom: Atom | None) -> View:
    if atom is None:
        return {"atom": number, "erased": True}
    what = {"kind": atom.kind, "subject": atom.subject, "text": atom.value}
    return {"atom": number, "erased": False, **what, **asdict(atom.origin)}
