"""Looking up a person, an issue or a question: reveries, then the record, then GitHub as it is."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from msgspec.structs import replace

from sion.agent.tools import Output, Tool, object_schema
from sion.client.sentences.phrases import counted
from sion.errors import SionError
from sion.memory import record, tasks
from sion.memory.account import Member, load_account
from sion.memory.atoms import KINDS, Atom
from sion.memory.contents import Contents, Kept
from sion.memory.corrections import CORRECTION
from sion.memory.entries import Journal, Reverie, Task, about, artifacts_in, reference
from sion.memory.episodes import EPISODE
from sion.memory.record import NoEntry
from sion.memory.tools import TEXT, Desk, Given, Line, answer
from sion.memory.tools.atoms import hit_line
from sion.memory.tools.record import entry_named
from sion.memory.transcripts import best
from sion.memory.wording import entry_line

REVERIES_MAX = 10
RECOLLECTIONS_MAX = 12
LIVE_MAX = 3
QUESTION_LENGTH_MAX = 2000

ReadLive = Callable[[Sequence[str], int], Awaitable[Output | None]]
"""Reads so many of these artifacts as they stand now. None if GitHub is not connected."""

_HITS_MAX = 60


@dataclass(frozen=True)
class _Subject:
    names: Sequence[str]
    """Under which entries may refer to it."""
    artifacts: Sequence[str]
    member: Member | None

    @property
    def words(self) -> str:
        return " ".join(self.names)


def lookup_tool(desk: Desk, read_live: ReadLive) -> Tool:
    async def look_up(given: Given) -> Output:
        if not (text := given["about"][:QUESTION_LENGTH_MAX].strip()):
            raise SionError("`about` is empty; name a person or an issue, or ask in words")
        subject, session = await _subject_of(text), desk.conversation.record.id
        hits = [Kept(h.number, h.atom) for h in await desk.memory.search(subject.words, _HITS_MAX)]

        def read(contents: Contents) -> tuple[list[Line], list[Kept]]:
            return _reveries(contents, subject), _recollections(contents, subject, hits, session)

        lines, found = await desk.memory.read(read)
        shown = found[:RECOLLECTIONS_MAX]
        lines += ((hit_line(*each), each.atom.origin) for each in shown)
        if found != shown:
            lines.append(("(More matched; ask more narrowly, or use record_list.)", None))
        recorded = answer(lines, "nothing is recorded about it")
        is_person = text.startswith("@") or subject.member or _names_a_person(found, text)
        carried = (artifact for _, atom in shown for artifact in _artifacts_of(atom))
        artifacts = subject.artifacts or ([] if is_person else list(dict.fromkeys(carried)))
        if not artifacts or (live := await read_live(artifacts, LIVE_MAX)) is None:
            return recorded
        outside = live.outside or recorded.outside
        return replace(recorded, text=f"{recorded.text}\n{live.text}", outside=outside)

    description = "What you know about a person, an issue or pull request, or a question."
    return desk.reading("memory_lookup", description, object_schema(about=TEXT), look_up)


async def _subject_of(text: str) -> _Subject:
    if artifacts := artifacts_in(text):
        return _Subject([*artifacts[:_HITS_MAX], text], artifacts, None)
    name = reference(text)
    for member in (await asyncio.to_thread(load_account)).members:
        handles = [each.partition(":")[2] for each in member.identities]
        if name in (member.name, *handles, *member.identities):
            return _Subject(list(dict.fromkeys((member.name, *handles))), (), member)
    return _Subject([name], (), None)


def _reveries(contents: Contents, subject: _Subject) -> list[Line]:
    """Those that its words fit, and for a member those that rest on what they said."""
    held = record.reveries(contents)
    texts = [f"{each.entry.section} {each.entry.text}" for each in held]
    found = [held[place] for place in best(texts, subject.words, len(held))]
    if member := subject.member:
        for saved in held:
            sources = [(a.kind, a.subject) for _, a in contents.kept(saved.entry.sources)]
            found += [saved] * ((CORRECTION, member.name) in sources and saved not in found)
    lines: list[Line] = [(entry_line(each), each.origin) for each in found[:REVERIES_MAX]]
    if (more := len(found) - REVERIES_MAX) > 0:
        lines.append((f"({counted(more, 'more reverie')} matched; record_list has all.)", None))
    return lines


def _recollections(
    contents: Contents, subject: _Subject, hits: Sequence[Kept], session: str
) -> list[Kept]:
    """What refers to it, and then what its words fit. A task stands for its session's episode."""
    numbers: list[int] = []
    with suppress(NoEntry):
        named = entry_named(contents, subject.words, None)
        numbers += [named.number] * (named.entry.is_current and named.name == subject.words)
    for kind in (Journal.KIND, Task.KIND):
        for name in subject.names:
            numbers += islice(contents.labelled(about(kind, name)), RECOLLECTIONS_MAX + 2)
    # Another issue of the same repository has nearly the same words.
    wanted = set(subject.artifacts)
    fitting = (hit for hit in hits if not wanted or wanted.intersection(_artifacts_of(hit.atom)))
    own = tasks.of(contents, session)
    return [
        Kept(number, atom)
        for number, atom in dict((*contents.kept(numbers), *fitting)).items()
        if atom.kind not in (Reverie.KIND, EPISODE) and not (own and number == own.number)
    ]


def _artifacts_of(atom: Atom) -> list[str]:
    names = (
        name for field in ("attachments", "references") for name in atom.details.get(field, ())
    )
    return artifacts_in(" ".join((*names, *[atom.subject] * (atom.kind in KINDS), atom.value)))


def _names_a_person(found: Sequence[Kept], text: str) -> bool:
    """One who is no member is known by the relational entries that refer to them."""
    relational = (atom.details for _, atom in found if atom.details.get("nature") == "relational")
    return any(reference(text) in map(reference, each["references"]) for each in relational)
