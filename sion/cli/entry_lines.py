"""The views of entries, as lines."""

import json
from collections.abc import Callable, Iterator

from sion.client.sentences.phrases import counted
from sion.memory.views import View
from sion.text import clipped, utc_time

ROW_LENGTH_MAX = 200


def row(view: View) -> str:
    said = [view[name] for name in ("strength", "nature", "state") if name in view]
    if "strength" in view:
        last = view["reinforced_seconds"]
        said += ["Yours"] * view["yours"] + [counted(view["source_count"], "source")]
        said.append("never reinforced" if last is None else f"reinforced {utc_time(last)[:10]}")
    else:
        said.insert(0, utc_time(view["created_seconds"])[:10])
    for name, wording in (("objective", "for"), ("superseded_by", "replaced by")):
        said += [f"{wording} {view[name]}"] if view.get(name) else []
    said += [name for name in ("deleted", "outside", "confidential") if view[name]]
    names = [each for name in ("tags", "references", "attachments") for each in view.get(name, ())]
    text = clipped(view["text"], ROW_LENGTH_MAX) + f" [{', '.join(names)}]" * bool(names)
    return f"{view['id']} ({'; '.join(said)}): {text}"


def grouped() -> Callable[[View], Iterator[str]]:
    """For one list, in which a section's name stands above its first row."""
    seen = set()

    def lines(view: View) -> Iterator[str]:
        if (section := view.get("section")) and section not in seen:
            seen.add(section)
            yield section
        yield "  " * bool(section) + row(view)

    return lines


def whole(view: View) -> Iterator[str]:
    for name, value in view.items():
        if name == "sources":
            yield from (f"{'source':14}{line}" for each in value for line in source(each))
        elif value is not False and value not in (None, "", (), []):
            label = name.removesuffix("_seconds").replace("_", " ")
            first, *rest = (utc_time(value) if "_seconds" in name else _plain(value)).split("\n")
            yield f"{label:14}{first}"
            yield from (" " * 14 + line for line in rest)


def source(view: View) -> Iterator[str]:
    if view["erased"]:
        yield f"atom {view['atom']} (erased)"
    else:
        what = f"{view['kind']} by {view['by']}, {utc_time(view['at_seconds'])}"
        yield f"atom {view['atom']} ({what}): {clipped(view['text'], ROW_LENGTH_MAX)}"


def revision(view: View) -> Iterator[str]:
    before, after = view["before"], view["after"]
    yield f"{utc_time(view['at_seconds'])} {view['by']}"
    if before is None:
        yield f"  wrote: {after['text']}"
    elif before == after:
        yield "  moved or saved as it was"
    else:
        for name in (name for name in after if before[name] != after[name]):
            yield f"  {name}: {_plain(before[name])} → {_plain(after[name])}"


def dream(view: View) -> Iterator[str]:
    yield f"{utc_time(view['at_seconds'])} {view['text']}"
    for rejected in view["details"].get("rejected", ()):
        yield f"  rejected: {rejected['what']}: {rejected['why']}"


def _plain(value: object) -> str:
    if isinstance(value, tuple | list):
        return ", ".join(map(_plain, value))
    return value if isinstance(value, str) else json.dumps(value)
