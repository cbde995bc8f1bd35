"""Erasing at a person's word: all that goes with an atom, and what is left that they should see."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from sion.client.sentences.phrases import listed
from sion.memory import episodes, notes, record
from sion.memory.atoms import Atom, Origin
from sion.memory.contents import Contents
from sion.memory.damage import Damage
from sion.memory.entries import Task, of_session

_QUOTE_LENGTH_MIN = 8
"""A shorter text is found in others by chance."""
_ECHOES_NAMED_MAX = 20


def erase(contents: Contents, number: int, reason: str, origin: Origin) -> list[int]:
    """Returns the atoms whose texts are destroyed."""
    task, told = _of_its_session(contents, number)
    erased = [] if task is None else record.erase(contents, task, reason, origin)
    if told:
        notes.erase(contents, told, reason, origin)
    return sorted(erased + told) or record.erase(contents, number, reason, origin)


def echoes(contents: Contents, number: int) -> str | None:
    """Names the atoms that `erase` would leave and that rest on it or quote it. It reads all."""
    task, told = _of_its_session(contents, number)
    own = {*told, *record.saves_of(contents, number if task is None else task)}
    texts = {atom.value for _, atom in contents.kept(own) if len(atom.value) >= _QUOTE_LENGTH_MIN}
    found = [
        atom.subject if record.from_atom(other, atom) else f"atom {other}"
        for other, atom in _readable(contents)
        if other not in own
        and (
            own.intersection(atom.details.get("sources", atom.sources))
            or any(text in atom.value for text in texts)
        )
    ]
    if not (names := list(dict.fromkeys(found))):
        return None
    more = len(names) - _ECHOES_NAMED_MAX
    named = listed(names[:_ECHOES_NAMED_MAX] + [f"{more} more"] * (more > 0), ", ")
    return f"these were drawn from it or quote it, and are not erased: {named}"


def _of_its_session(contents: Contents, number: int) -> tuple[int | None, list[int]]:
    """If it is a session's task or episode: a save of that task, and each episode.

    They all repeat the same words.
    """
    atom, task = contents.get(number), None
    if atom and atom.kind == Task.KIND:
        session, task = atom.details["session"], number
    elif atom and episodes.latest_among(contents, [number]) and atom.origin.session:
        labels = of_session(session := atom.origin.session), record.deleted(Task.KIND)
        tasks = chain(*(record.listing(contents, Task, label) for label in labels))
        task = next((each.number for each in tasks if each.entry.session == session), None)
    else:
        return None, []
    told = contents.kept(contents.about(episodes.subject_of(session), episodes.RELATION))
    return task, [each.number for each in told]


def _readable(contents: Contents) -> Iterator[tuple[int, Atom]]:
    """Damage elsewhere must not stand in an erasure's way."""
    for number in range(contents.size):
        with suppress(Damage):
            yield from contents.kept([number])
