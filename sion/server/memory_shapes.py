"""The JSON of the memory routes, for their description. `sion.memory.views` makes it."""

from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType, defstruct
from msgspec.structs import fields

from sion.memory.atoms import Origin
from sion.memory.curation import EDITABLE
from sion.memory.entries import Entry, Journal, Reverie, Todo

Fields = dict[str, Any]

_ORIGIN: Fields = {each.name: each.type for each in fields(Origin)}
_SAVED: Fields = {
    "id": str,
    "created_seconds": float,
    "updated_seconds": float,
    "updated_by": str,
    "outside": _ORIGIN["outside"],
    "confidential": _ORIGIN["confidential"],
}
_SHOWN_OTHERWISE: dict[type[Entry], Fields] = {
    Reverie: {
        "position": int | None,
        "strength": Literal["fragile", "durable"],
        "source_count": int,
        "durable": None,
        "sources": None,
    },
    Journal: {"superseded_by": str | None, "linked_tasks": list[str]},
    Todo: {"objective": str | None},
}


def _shape(name: str, given: Fields) -> type[Struct]:
    return defstruct(name, [each for each in given.items() if each[1] is not None])


AGENT = _shape("Agent", {"id": str, "profile": str, "log": str | None, "offboarded": bool | None})
PAGE = _shape("Page", {"name": str, "text": str})
ROLE = _shape("Role", {"pages": list[PAGE], "faults": list[str]})  # type: ignore[valid-type]
DREAM = _shape("Dream", {"atom": int, "at_seconds": float, "text": str, "details": Any})
REVISION = _shape("Revision", {"atom": int, **_ORIGIN, "before": Fields | None, "after": Fields})
FINDING = _shape(
    "Finding",
    dict.fromkeys(("agent", "profile", "type", "page", "text"), str)
    | {"atom": int, **_ORIGIN, "sources": list[int]},
)


def entry_shape(kind: type[Entry]) -> type[Struct]:
    stored = {each.name: each.type for each in fields(kind)}
    return _shape(kind.__name__, _SAVED | stored | _SHOWN_OTHERWISE.get(kind, {}))


def changes_shape(kind: type[Entry]) -> type[Struct]:
    editable = EDITABLE[kind] | {"deleted": bool}
    optional = [(name, each | UnsetType, UNSET) for name, each in editable.items()]
    return defstruct(f"{kind.__name__}Changes", optional, forbid_unknown_fields=True)


def list_shape(name: str, row: type[Struct]) -> type[Struct]:
    rows = list[row]  # type: ignore[valid-type]
    return _shape(f"{row.__name__}List", {name: rows, "next_cursor": int | None})
