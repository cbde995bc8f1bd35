"""What people may do to an agent's entries, whether by command or over HTTP."""

import re
import typing
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from sion.agent.redaction import Redactor
from sion.errors import SionError
from sion.memory import record
from sion.memory.atoms import Origin
from sion.memory.contents import Contents
from sion.memory.entries import (
    Entry,
    Journal,
    Objective,
    Reverie,
    Task,
    Todo,
    reference,
    section_path,
)
from sion.memory.record import NoEntry, Saved

Changes = Mapping[str, Any]


def _types(kind: type[Entry], *names: str) -> dict[str, Any]:
    types = {field.name: field.type for field in msgspec.structs.fields(kind)}
    return {name: types[name] for name in names}


EDITABLE: dict[type[Entry], dict[str, Any]] = {
    Reverie: _types(Reverie, "text", "section") | {"position": Annotated[int, Meta(ge=0)]},
    Journal: _types(Journal, "text", "nature", "tags", "references"),
    Task: _types(Task, "text", "result", "attachments"),
    Todo: _types(Todo, "text", "state") | {"objective": int | str | None},
    Objective: _types(Objective, "text", "state"),
}
"""Each kind's fields with their types. Besides these, `deleted: false` restores an entry."""


class Invalid(SionError):
    """The request itself is at fault."""


class Deleted(SionError):
    pass


def parse_id(kind: type[Entry], text: str) -> int:
    if found := re.fullmatch(rf"(?:{kind.KIND}-)?([0-9]{{1,18}})", text.strip().lower()):
        return int(found[1])
    raise NoEntry(f"there is no {kind.KIND} {text[:80]!r}; an id is such as {kind.KIND}-12, or 12")


def choices(field_type: Any) -> tuple[str, ...]:
    return typing.get_args(field_type) if typing.get_origin(field_type) is Literal else ()


def checked(kind: type[Entry], given: Changes) -> Changes:
    """What a person sent, as `change` takes it: tidied, and without secrets. It blocks."""
    redact = Redactor.load()
    types, changes = EDITABLE[kind] | {"deleted": bool}, {}
    if not given or given.keys() - types.keys():
        fault = next((f"{n[:80]!r} cannot be set" for n in given if n not in types), "no field")
        raise Invalid(f"{fault}; a {kind.KIND} takes {', '.join(EDITABLE[kind])}")
    for name, value in given.items():
        try:
            value = msgspec.convert(value, types[name])
        except msgspec.ValidationError as error:
            cause = " or ".join(choices(types[name])) or str(error)[:200].removeprefix("Expected ")
            raise Invalid(f"{name} must be {cause}") from None
        if isinstance(value, tuple):
            value = _distinct([redact(each).strip() for each in value])
        changes[name] = redact(value).strip() if isinstance(value, str) else value
    if changes.get("deleted"):
        raise Invalid("deleted can only be set to false; send DELETE to delete")
    with refusing():
        if "section" in changes:
            changes["section"] = section_path(changes["section"])
        if kind is Reverie and "text" in changes:
            changes["text"] = " ".join(changes["text"].split())
        if (objective := changes.get("objective")) is not None:
            changes["objective"] = parse_id(Objective, str(objective)) if objective != "" else None
    return changes


def add_objective(contents: Contents, changes: Changes, by: Origin) -> Saved[Entry]:
    """The only kind that people create."""
    with refusing():
        return record.add(contents, replace(Objective(text=""), **changes), by)


def change(contents: Contents, saved: Saved[Entry], by: Origin, changes: Changes) -> Saved[Entry]:
    """Nothing is saved if nothing would differ."""
    before = saved.entry
    if before.deleted and "deleted" not in changes:
        raise Deleted(f"{saved.name} is deleted; restore it first")
    entry = replace(before, **changes)
    if isinstance(before, Reverie):
        yours = before.yours or "text" in changes
        position = _position(contents, saved.id, before, changes, by)
        entry = replace(entry, yours=yours, position=position)
    elif isinstance(before, Todo) and before.deleted and "objective" not in changes:
        entry = replace(entry, objective=_if_standing(contents, before.objective))
    with refusing():
        return saved if entry == before else record.save(contents, saved, entry, by)


def confirm(contents: Contents, saved: Saved[Entry], by: Origin) -> Saved[Entry]:
    return change(contents, saved, by, {"text": saved.entry.text})


def attach(contents: Contents, saved: Saved[Entry], by: Origin, changes: Changes) -> Saved[Entry]:
    """Adds to a task's attachments, where `change` would replace them."""
    held = saved.entry.attachments if isinstance(saved.entry, Task) else ()
    return change(contents, saved, by, {"attachments": _distinct(held + changes["attachments"])})


def delete(contents: Contents, saved: Saved[Entry], by: Origin) -> Saved[Entry]:
    return saved if saved.entry.deleted else change(contents, saved, by, {"deleted": True})


@contextmanager
def refusing() -> Iterator[None]:
    try:
        yield
    except SionError as error:
        raise Invalid(str(error)) from None


def _distinct(names: Sequence[str]) -> tuple[str, ...]:
    """The first spelling of each."""
    first: dict[str, str] = {}
    for name in names:
        first.setdefault(reference(name), name)
    return tuple(first.values())


def _if_standing(contents: Contents, objective: int | None) -> int | None:
    with suppress(NoEntry):
        if objective is not None and not record.get(contents, Objective, objective).entry.deleted:
            return objective
    return None


def _position(
    contents: Contents, identifier: int, before: Reverie, changes: Changes, by: Origin
) -> float:
    """People name a place in a section, from 0. What is stored only has to sort there."""
    section = changes.get("section", before.section)
    if "position" not in changes and section == before.section:
        return before.position
    filed = [each for each in record.reveries(contents) if each.entry.section == section]
    others = [each for each in filed if each.id != identifier]
    place = min(changes.get("position", len(others)), len(others))
    if identifier in [each.id for each in filed[place : place + 1]] or not others:
        return before.position
    keys = [each.entry.position for each in others]
    low, high = [keys[0] - 2, *keys, keys[-1] + 2][place : place + 2]
    if low < (middle := (low + high) / 2) < high:
        return middle
    for step, later in enumerate(others[place:], 2):
        record.save(contents, later, replace(later.entry, position=low + step), by)
    return low + 1
