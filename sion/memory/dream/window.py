"""What is new since the last run that succeeded, and whether it is time to dream of it.

The cost follows the window and the list of reveries, not the log.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice, takewhile

from sion.memory import record
from sion.memory.atoms import folded, of_kind
from sion.memory.contents import Contents, Kept
from sion.memory.corrections import CORRECTION
from sion.memory.dream.runs import DREAM, Last, last_run
from sion.memory.entries import Journal, Objective, Reverie, Task, Todo, still_open
from sion.memory.record import Saved

QUIET_SECONDS = 10 * 60
BACKSTOP_SECONDS = 12 * 3600
REVIEW_SECONDS = 30 * 86_400
CORRECTIONS_MAX = 24
CORRECTIONS_BYTES_MAX = 32_000
EVIDENCE_MAX = 12
"""Of each kind, the newest."""
SCANNED_MAX = 200
FINDING = "finding"

_EVIDENCE = (
    of_kind("episode"),
    *(record.current(kind.KIND) for kind in (Task, Journal, Todo, Objective)),
)


@dataclass(frozen=True)
class Window:
    """None of its atoms is marked, so no stranger's words can ride on a member's citation."""

    last: Last
    end: int
    corrections: dict[str, Kept]
    """Each under the label by which the model knows it, as are the next two."""
    evidence: dict[str, Kept]
    reveries: dict[str, Saved[Reverie]]
    flagged: frozenset[int]
    """The ids of the reveries whose review is due."""
    withdrawn: list[str]
    findings: list[Kept]

    @property
    def start(self) -> int:
        return self.last.run.next_start

    @property
    def has_news(self) -> bool:
        return any(
            each.number >= self.start
            for each in (*self.corrections.values(), *self.evidence.values())
        )


def is_due(contents: Contents, members: Collection[str], model: str, now: float) -> bool:
    last = last_run(contents)
    start = last.run.next_start
    said = list(corrections_since(contents, start, members))
    if last.run.failure and last.run.model == model:
        if now < last.at_seconds + last.run.retry_seconds:
            return False
        if last.run.has_given_up and not (said and said[-1].number > last.number):
            return False
    if said:
        latest = {each.atom.details["place"]: each.atom.origin.at_seconds for each in said}
        return (
            now >= min(latest.values()) + QUIET_SECONDS
            or now >= said[0].atom.origin.at_seconds + BACKSTOP_SECONDS
        )
    # After a run, its own atoms are the first of the window.
    first = next(contents.kept(range(start, contents.size)), None)
    if first is None or now < first.atom.origin.at_seconds + BACKSTOP_SECONDS:
        return False
    return any(
        next(_newest(contents, label, start, contents.size), None) for label in _EVIDENCE
    ) or any(_is_flagged(contents, each, now) for each in _reveries(contents))


def read_window(contents: Contents, members: Collection[str], now: float) -> Window:
    """It ends before the first correction that does not fit."""
    last, end, size = last_run(contents), contents.size, 0
    start = last.run.next_start
    said: list[Kept] = []
    for each in corrections_since(contents, start, members):
        size += len(each.atom.value.encode())
        if said and (len(said) == CORRECTIONS_MAX or size > CORRECTIONS_BYTES_MAX):
            end = each.number
            break
        said.append(each)
    new = [each for label in _EVIDENCE for each in _newest(contents, label, start, end)]
    standing = [
        each
        for kind in (Objective, Todo)
        for each in _newest(contents, still_open(kind.KIND), 0, start)
    ]
    held = _reveries(contents)
    return Window(
        last,
        end,
        {f"c{place}": each for place, each in enumerate(reversed(said), 1)},
        {f"e{place}": each for place, each in enumerate([*new, *standing], 1)},
        {f"r{place}": each for place, each in enumerate(held, 1)},
        frozenset(each.id for each in held if _is_flagged(contents, each, now)),
        list(islice(withdrawn(contents, start), EVIDENCE_MAX)),
        list(_newest(contents, of_kind(FINDING), 0, contents.size)),
    )


def withdrawn(contents: Contents, start: int) -> dict[str, int]:
    """The claims that a person has deleted or reworded since, each with the atom that did it."""
    saves = _since(contents, of_kind(Reverie.KIND), start)
    return {
        earlier.entry.text: saved.number
        for saved in record.read(contents, Reverie, saves)
        if saved.origin.by != DREAM and (saved.entry.deleted or saved.entry.yours)
        for earlier in record.history(contents, saved)
        if earlier.origin.is_unmarked
        and (saved.entry.deleted or folded(earlier.entry.text) != folded(saved.entry.text))
    }


def _since(contents: Contents, label: str, start: int) -> Iterator[int]:
    return takewhile(lambda number: number >= start, contents.labelled(label))


def corrections_since(contents: Contents, start: int, members: Collection[str]) -> Iterator[Kept]:
    """Oldest first."""
    found = contents.kept(sorted(_since(contents, of_kind(CORRECTION), start)))
    return (each for each in found if each.atom.subject in members and each.atom.origin.is_unmarked)


def _newest(contents: Contents, label: str, start: int, end: int) -> Iterator[Kept]:
    numbers = (number for number in _since(contents, label, start) if number < end)
    found = contents.kept(islice(numbers, SCANNED_MAX))
    return islice((each for each in found if each.atom.origin.is_unmarked), EVIDENCE_MAX)


def _reveries(contents: Contents) -> list[Saved[Reverie]]:
    return [each for each in record.reveries(contents) if each.origin.is_unmarked]


def _is_flagged(contents: Contents, saved: Saved[Reverie], now: float) -> bool:
    entry, long_ago = saved.entry, now - REVIEW_SECONDS
    is_settled = entry.durable or entry.yours or entry.reviewed_seconds is not None
    if is_settled or saved.created_seconds > long_ago:
        return False
    # A claim is as old as its present words.
    saves = reversed(record.history(contents, saved))
    alike = takewhile(lambda each: each.entry.text == entry.text, saves)
    return any(each.origin.at_seconds <= long_ago for each in alike)
