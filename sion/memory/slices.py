"""The parts of the turn's block that come from the log, each within a budget of its own.

No part reads more than a bounded number of atoms, however long the log is.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import nlargest
from itertools import groupby, islice

from sion.agent.tools import Output
from sion.memory import record, tasks
from sion.memory.atoms import CORE, Origin
from sion.memory.contents import Contents
from sion.memory.entries import (
    Entry,
    Journal,
    Objective,
    Task,
    Todo,
    about,
    artifacts_in,
    still_open,
)
from sion.memory.record import Saved
from sion.memory.wording import atom_line, entry_line, marked

REVERIES_BYTES = 16_000
CORE_CHARACTERS = 4000
RECORD_BYTES = 12_000
ENTRY_BYTES = 1200
CANDIDATES_MAX = 20
"""Of a kind, for each artifact, each person and the words."""
NAMES_MAX = 8
QUERY_WORDS_MAX = 48

_WHOLE: dict[type[Entry], str] = {Objective: "Open objectives", Todo: "Open todos"}
_RANKED: dict[type[Entry], str] = {Journal: "From your journal", Task: "Earlier tasks"}
_COUNTED_MAX = 1000
_SAME_ARTIFACT, _SAME_PERSON = 4, 2
# A hit this far below the best shares only a word that says little.
_SCORE_SHARE_MIN = 0.25
_EMPTY_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about after all also am an and any are as at be been before but by can could did do
        does for from had has have he her here his how i if in into is it its just me more my no
        not now of on one only or our out please s she should so some t than thanks that the their
        them then there these they this to up us was we were what when where which who why will
        with would yes you your work item thread wrote issue github http https com""",
    )
)


@dataclass(frozen=True)
class Turn:
    """What a session is at work on, and what it has read."""

    session: str
    text: str
    attachments: Sequence[str] = ()
    people: Sequence[str] = ()
    is_tainted: bool = False
    is_confidential: bool = False

    @property
    def query(self) -> str:
        words = dict.fromkeys(re.findall(r"\w+", self.text))
        return " ".join(
            islice((w for w in words if w.lower() not in _EMPTY_WORDS), QUERY_WORDS_MAX)
        )

    def may_see(self, origin: Origin) -> bool:
        """Nobody asked for the block, so it must not be what marks a session."""
        return (self.is_tainted or not origin.outside) and (
            self.is_confidential or not origin.confidential
        )


def reveries(contents: Contents) -> Output:
    lines: list[str] = []
    held, room, left_out = record.reveries(contents), REVERIES_BYTES, 0
    for section, own in groupby(held, lambda each: each.entry.section):
        heading = [f"{section}:"]
        for each in own:
            new = [*heading, f"- {each.entry.text}"]
            if (size := _size(new)) > room:
                left_out += 1
            else:
                lines, room, heading = lines + new, room - size, []
    lines += _more(left_out, "memory_lookup finds them")
    return Output("\n".join(lines))


def core(contents: Contents) -> Output:
    lines: list[str] = []
    room = CORE_CHARACTERS
    for number, atom in contents.kept(contents.labelled(CORE)):
        if (room := room - len(line := atom_line(number, atom)) - 1) < 0:
            break
        lines.append(line)
    left_out = contents.count(CORE, len(lines) + _COUNTED_MAX) - len(lines)
    return Output("\n".join(lines + _more(left_out, "memory_search finds them")))


def relevant(contents: Contents, turn: Turn, scores: Mapping[int, float]) -> Output:
    """`scores` are those of the journal's atoms that fit the turn's words best."""
    page = _Page(turn)
    for kind, title in _WHOLE.items():
        label = still_open(kind.KIND)
        shown = page.fill(islice(record.listing(contents, kind, label), _COUNTED_MAX // 4), None)
        page.close(title, kind, shown, contents.count(label, len(shown) + _COUNTED_MAX))
    ranked, is_sample = _ranked(contents, turn, scores)
    shown = page.fill(ranked, ENTRY_BYTES)
    for kind, title in _RANKED.items():
        own = [(saved, line) for saved, line in shown if isinstance(saved.entry, kind)]
        matched = sum(isinstance(saved.entry, kind) for saved in ranked)
        page.close(title, kind, own, matched, is_sample=kind in is_sample)
    return marked("\n".join(page.lines), page.origins)


def _ranked(
    contents: Contents, turn: Turn, scores: Mapping[int, float]
) -> tuple[list[Saved[Entry]], set[type[Entry]]]:
    """The most relevant first and then the newest, and the kinds of which more matched."""
    own = tasks.of(contents, turn.session)
    artifacts = [*turn.attachments, *(own.entry.attachments if own else ())]
    names = dict.fromkeys([*artifacts, *artifacts_in(turn.text)][:NAMES_MAX], _SAME_ARTIFACT)
    names |= dict.fromkeys(turn.people[:NAMES_MAX], _SAME_PERSON)
    best = max(scores.values(), default=1)
    relevance = {n: score / best for n, score in scores.items() if score / best >= _SCORE_SHARE_MIN}
    is_sample: set[type[Entry]] = {Journal} if len(relevance) > CANDIDATES_MAX else set()
    relevance = dict(nlargest(CANDIDATES_MAX, relevance.items(), lambda hit: hit[::-1]))
    for kind in _RANKED:
        weights: dict[int, int] = {}
        for name, weight in names.items():
            listed = contents.labelled(about(kind.KIND, name))
            others = (number for number in listed if not own or number != own.number)
            numbers = list(islice(others, CANDIDATES_MAX + 1))
            is_sample |= {kind} if len(numbers) > CANDIDATES_MAX else set()
            weights |= {n: weights.get(n, 0) | weight for n in numbers[:CANDIDATES_MAX]}
        relevance |= {n: relevance.get(n, 0) + weight for n, weight in weights.items()}
    order = sorted(relevance, key=lambda number: (relevance[number], number), reverse=True)
    return list(record.read(contents, Entry, order)), is_sample


@dataclass
class _Page:
    turn: Turn
    room: int = RECORD_BYTES
    lines: list[str] = field(default_factory=list)
    origins: list[Origin] = field(default_factory=list)

    def fill(
        self, entries: Iterable[Saved[Entry]], entry_bytes: int | None
    ) -> list[tuple[Saved[Entry], str]]:
        """Up to the first that does not fit, so that nothing passes what outranks it."""
        shown = []
        for saved in entries:
            if self.turn.may_see(saved.origin):
                if (size := _size([line := f"- {entry_line(saved, entry_bytes)}"])) > self.room:
                    break
                self.room -= size
                shown.append((saved, line))
        return shown

    def close(
        self,
        title: str,
        kind: type[Entry],
        shown: list[tuple[Saved[Entry], str]],
        matched: int,
        *,
        is_sample: bool = False,
    ) -> None:
        where = f"record_list {kind.KIND}" if kind in _WHOLE else "memory_lookup"
        more = _more(matched - len(shown), f"{where} has them", or_more=is_sample)
        if shown or more:
            self.lines += [f"{title}:", *(line for _, line in shown), *more]
            self.origins += (saved.origin for saved, _ in shown)


def _more(count: int, where: str, *, or_more: bool = False) -> list[str]:
    if or_more or count >= _COUNTED_MAX:
        return [f"(More are not shown here; {where}.)"]
    return [f"({count} more not shown here; {where}.)"] * (count > 0)


def _size(lines: Iterable[str]) -> int:
    return sum(len(line.encode()) + 1 for line in lines)
