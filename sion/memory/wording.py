"""Atoms, entries and recalls as lines, for a model or a person."""

from collections.abc import Iterable, Iterator

from sion.agent.tools import Output
from sion.client.sentences.phrases import counted
from sion.memory.atoms import CERTAIN, KINDS, Atom, Origin
from sion.memory.entries import Entry, Journal, Objective, Reverie, Task, Todo
from sion.memory.proofs import Recall, Recalled
from sion.memory.record import Saved
from sion.text import clipped, utc_time

VALUE_LENGTH_MAX = 2000


def atom_line(number: int, atom: Atom | None, *remarks: str) -> str:
    """On one line, so that no text passes for another atom."""
    if atom is None:
        return f"{number} (erased)"
    sure = atom.confidence_permille
    said = [*remarks, *[f"{sure}‰ sure"] * (sure < CERTAIN)]
    said += [f"from {', '.join(map(str, atom.sources))}"] * bool(atom.sources)
    said += _marks(atom.origin)
    names = (atom.subject, atom.relation) if atom.kind in KINDS else (atom.subject,)
    text = " | ".join(clipped(each, VALUE_LENGTH_MAX) for each in (*names, atom.value))
    return f"{number} {atom.kind}" + f" ({'; '.join(said)})" * bool(said) + f": {text}"


def entry_line(saved: Saved[Entry], bytes_max: int | None = None) -> str:
    """A long one is cut in its text, and in its tags and references only if that is not enough."""
    entry, origin = saved.entry, saved.origin
    day = utc_time(saved.created_seconds)[:10]
    said, text, names = [day], entry.text, [*entry.names]
    match entry:
        case Journal():
            said += [
                entry.nature,
                *[f"replaced by journal-{entry.superseded_by}"] * (entry.superseded_by is not None),
            ]
        case Task():
            said.append(entry.state)
            text += f" → {entry.result}" * bool(entry.result)
        case Todo():
            said += [
                entry.state,
                *[f"for objective-{entry.objective}"] * (entry.objective is not None),
            ]
        case Objective():
            said.append(entry.state)
        case Reverie():
            said = [entry.section]
    said += ["deleted"] * entry.deleted + _marks(origin)
    start, text = f"{saved.name} ({'; '.join(_one_line(each) for each in said)}): ", _one_line(text)
    end = f" [{_one_line(', '.join(names))}]" * bool(names)
    if bytes_max is None or len(f"{start}{text}{end}".encode()) <= bytes_max:
        return f"{start}{text}{end}"
    pointer = f"… (cut; record_read {saved.id} has it whole)"
    room = bytes_max - len(f"{start}{pointer}".encode())
    end = _start_of(end, room)
    return f"{start}{_start_of(text, room - len(end.encode()))}{pointer}{end}"


def recalled_line(found: Recalled) -> str:
    pulse = found.recorded_pulse
    remarks = ["uncommitted" if pulse is None else f"recorded by Pulse {pulse}"]
    remarks += (f"no longer in force, since atom {later}" for later in found.revisions[:1])
    return atom_line(found.number, found.atom, *remarks)


def recall_lines(recall: Recall, most: int | None = None) -> Iterator[str]:
    """With `most`, only so many of the newest of each part."""
    count = counted(len(recall.committed), "committed atom")
    if recall.complete_as_of is None:
        yield f"{count}, each checked; not proved complete"
    else:
        yield f"{count}, proved complete as of {counted(recall.complete_as_of, 'atom')}"
    for part in (recall.committed, recall.uncommitted):
        if part and part is recall.uncommitted:
            yield f"and {counted(len(part), 'atom')} not yet committed:"
        if (left_out := len(part) - (most or len(part))) > 0:
            yield f"({left_out} older ones are left out)"
        yield from map(recalled_line, part[max(0, left_out) :])


def marked(text: str, origins: Iterable[Origin]) -> Output:
    """With the marks of all that it shows."""
    shown = list(origins)
    outside = next((f"a memory of {each.outside}" for each in shown if each.outside), None)
    # A memory of a memory names the first source.
    outside = outside and outside.replace("a memory of a memory of ", "a memory of ")
    return Output(text, outside, next(filter(None, (each.confidential for each in shown)), None))


def _marks(origin: Origin) -> list[str]:
    return ["from outside"] * bool(origin.outside) + ["confidential"] * bool(origin.confidential)


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _start_of(text: str, bytes_max: int) -> str:
    return text.encode()[: max(0, bytes_max)].decode(errors="ignore")
