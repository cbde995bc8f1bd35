"""The tools for the record. None makes an objective, or makes or changes a reverie."""

import re
from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from sion.agent.tools import Output, Tool, object_schema
from sion.errors import SionError
from sion.memory import record, tasks
from sion.memory.atoms import KINDS, Origin
from sion.memory.contents import Contents
from sion.memory.entries import (
    ENTRY_KINDS,
    Entry,
    Journal,
    Objective,
    Reverie,
    Task,
    Todo,
    reference,
    still_open,
)
from sion.memory.record import NoEntry, Saved
from sion.memory.tools import (
    ANSWER_LENGTH_MAX,
    LINE_BYTES_MAX,
    TEXT,
    TEXTS,
    Changed,
    Desk,
    Given,
    Line,
    answer,
)
from sion.memory.wording import atom_line, entry_line

OWN_TASK = "task"

_ID: Given = {"anyOf": [TEXT, {"type": "integer"}]}
_NAME = re.compile(r"(?:([a-z]+)[- ])?([0-9]{1,18})")
_SKIPPED_MAX = 100_000
# By kind, the inputs of `record_edit` that it takes.
_EDITABLE = {
    Journal.KIND: ("text", "tags", "references"),
    Task.KIND: ("text", "attach", "detach"),
    Todo.KIND: ("text", "state", "objective"),
    Objective.KIND: ("text", "state"),
}


def record_tools(desk: Desk) -> list[Tool]:
    session = desk.conversation.record.id

    async def read(given: Given) -> Output:
        return answer([await desk.memory.read(lambda log: _whole(log, given["id"], session))])

    async def list_(given: Given) -> Output:
        lines = await desk.memory.read(lambda contents: _page(contents, given))
        return answer(lines, "there are none")

    def changed(contents: Contents, given: Given) -> Iterator[Changed]:
        for each in [given["id"]] if "id" in given else given.get("supersedes", ()):
            saved = _changeable(contents, each, session)
            yield saved.name, (save.origin for save in record.history(contents, saved))

    return [
        desk.writing(
            "journal_write",
            "Note a rule learnt from a correction or a failure, how someone wants to be worked "
            "with (relational), or a surprise. Never what you did, steps or todos: most sessions "
            "need none. Supersede what it sharpens. References: people, issues, tasks.",
            object_schema(
                {
                    "kind": {"type": "string", "enum": ["episodic", "relational"]},
                    "tags": TEXTS,
                    "references": TEXTS,
                    "supersedes": {"type": "array", "items": _ID},
                },
                text=TEXT,
            ),
            _write_journal,
            changed,
        ),
        desk.writing(
            "todo_add",
            "Note what you owe.",
            object_schema({"objective": _ID}, text=TEXT),
            _add_todo,
        ),
        desk.reading(
            "record_read",
            f"An entry, whole. The id `{OWN_TASK}` is this session's task.",
            object_schema(id=_ID),
            read,
        ),
        desk.reading(
            "record_list",
            "Entries, newest first. Of todos and objectives, the open ones.",
            object_schema(
                {"skip": {"type": "integer", "minimum": 0, "maximum": _SKIPPED_MAX}},
                kind={"type": "string", "enum": list(ENTRY_KINDS)},
            ),
            list_,
        ),
        desk.writing(
            "record_edit",
            "Change an entry. `state` closes a todo (done, dropped) or an objective (met, "
            "abandoned, replaced). Attach issues to a task.",
            object_schema(
                {"text": TEXT, "state": TEXT, "objective": _ID}
                | dict.fromkeys(("tags", "references", "attach", "detach"), TEXTS),
                id=_ID,
            ),
            _edit,
            changed,
        ),
        desk.writing("record_delete", "Delete an entry.", object_schema(id=_ID), _delete, changed),
    ]


def entry_named(contents: Contents, given: object, session: str | None) -> Saved[Entry]:
    """By `journal-12` or `12`. What is deleted reaches no session."""
    if _spelt(given) == OWN_TASK and session and (task := tasks.of(contents, session)):
        return task
    kind, number = _parsed(given)
    atom = contents.get(number) if number < contents.size else None
    if not (first := atom and record.from_atom(number, atom)) or kind not in ("", first.entry.KIND):
        raise NoEntry(f"there is no {kind or 'entry'} {number}; record_list lists them")
    if (saved := record.get(contents, type(first.entry), first.id)).entry.deleted:
        raise NoEntry(f"{saved.name} is deleted")
    return saved


def _spelt(given: object) -> str:
    return str(int(given) if isinstance(given, float) else given).strip().lower()


def _parsed(given: object) -> tuple[str, int]:
    if not (found := _NAME.fullmatch(_spelt(given))):
        raise NoEntry(f"{str(given)[:40]!r} names no entry; write an id, such as journal-12")
    return found[1] or "", int(found[2])


def _id_of(contents: Contents, kind: type[Entry], given: object) -> int:
    if not isinstance((saved := entry_named(contents, given, None)).entry, kind):
        raise NoEntry(f"{saved.name} is no {kind.KIND}")
    return saved.id


def _whole(contents: Contents, given: object, session: str) -> Line:
    """Also a plain atom, of which a search may have shown only the start."""
    if _spelt(given).isdecimal() and (number := _parsed(given)[1]) < contents.size:
        atom = contents.get(number)
        if atom and atom.kind in KINDS:
            remarks = ["no longer in force"] * bool(contents.revisions(number))
            start = atom_line(number, replace(atom, value=""), *remarks)
            return start + " ".join(atom.value.split()), atom.origin
    saved = entry_named(contents, given, session)
    return entry_line(saved), saved.origin


def _page(contents: Contents, given: Given) -> list[Line]:
    kind, skip = ENTRY_KINDS[given["kind"]], int(given.get("skip", 0))
    label = (still_open if kind in (Todo, Objective) else record.current)(kind.KIND)
    lines: list[Line] = []
    room = ANSWER_LENGTH_MAX
    for saved in record.read(contents, kind, islice(contents.labelled(label), skip, None)):
        line = entry_line(saved, LINE_BYTES_MAX if kind in (Journal, Task) else None)
        if (room := room - len(line) - 1) < 0:
            return [*lines, (f"(There are more. To go on, give skip={skip + len(lines)}.)", None)]
        lines.append((line, saved.origin))
    return lines


def _write_journal(contents: Contents, given: Given, origin: Origin) -> str:
    earlier = [_id_of(contents, Journal, each) for each in given.get("supersedes", ())]
    entry = Journal(
        text=given["text"].strip(),
        nature=given.get("kind", "episodic"),
        tags=_names(given.get("tags", ())),
        references=_names(given.get("references", ())),
    )
    record.supersede(contents, earlier, saved := record.add(contents, entry, origin))
    return f"{saved.name} written"


def _add_todo(contents: Contents, given: Given, origin: Origin) -> str:
    todo = Todo(text=given["text"].strip(), objective=_objective(contents, given))
    return f"{record.add(contents, todo, origin).name} added"


def _objective(contents: Contents, given: Given) -> int | None:
    named = given.get("objective", "")
    return None if named == "" else _id_of(contents, Objective, named)


def _edit(contents: Contents, given: Given, origin: Origin) -> str:
    saved = _changeable(contents, given["id"], origin.session)
    entry, editable = saved.entry, _EDITABLE[saved.entry.KIND]
    changes: dict[str, object] = {name: value for name, value in given.items() if name != "id"}
    if not changes or not changes.keys() <= set(editable):
        raise SionError(f"{saved.name} takes only {', '.join(editable)}; give one or more")
    changes |= {name: _names(given[name]) for name in ("tags", "references") if name in given}
    if "objective" in given:
        changes["objective"] = _objective(contents, given)
    if isinstance(entry, Task):
        attached = _names([*entry.attachments, *given.get("attach", ())])
        detached = _names(given.get("detach", ()))
        changes = {
            "text": given.get("text", entry.text),
            "attachments": [each for each in attached if each not in detached],
        }
    return f"{record.edit(contents, saved, changes, origin).name} changed"


def _delete(contents: Contents, given: Given, origin: Origin) -> str:
    saved = _changeable(contents, given["id"], origin.session)
    record.save(contents, saved, replace(saved.entry, deleted=True), origin)
    return f"{saved.name} deleted"


def _changeable(contents: Contents, given: object, session: str | None) -> Saved[Entry]:
    if isinstance((saved := entry_named(contents, given, session)).entry, Reverie):
        raise SionError(f"{saved.name} is for your dream and your colleagues to change")
    return saved


def _names(texts: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(reference, texts)))
