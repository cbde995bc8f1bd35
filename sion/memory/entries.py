"""The kinds of entry that can be edited: those of the record, and reveries."""

import re
from collections.abc import Iterator
from typing import ClassVar, Literal

from msgspec import Struct

from sion.errors import SionError
from sion.ledger.fields import check_text
from sion.memory.atoms import folded

NAMES_MAX = 32
NAME_LENGTH_MAX = 300
SECTION_PARTS_MAX = 3

_ARTIFACT = re.compile(
    r"(?:github:|(?:https?://)?[\w.:-]+\.[\w:-]+/|https?://[^/\s]+/|(?<![\w/.#-]))"
    r"([a-z0-9][\w-]*/[\w.-]+)(?:#|/(?:issues|pull)/)([1-9][0-9]{0,9})(?!\w)",
    re.ASCII | re.IGNORECASE,
)
_SECTION_PART = re.compile(r"[\w-]{1,40}")


def artifacts_in(text: str) -> list[str]:
    """Issues and pull requests, however they are written, as `github:acme/app#12`."""
    words = (word for word in text.split() if "/" in word and len(word) <= NAME_LENGTH_MAX)
    found = (each for word in words for each in _ARTIFACT.findall(word))
    return list(dict.fromkeys(f"github:{name.lower()}#{number}" for name, number in found))


def reference(text: str) -> str:
    """One spelling for what an entry is about: an artifact, a person, `task-12`, or any name."""
    return next(iter(artifacts_in(text)), None) or folded(text).removeprefix("@")


def about(kind: str, name: str) -> str:
    """The label of a kind's entries that refer to it."""
    return f"{kind} about {reference(name)}"


def section_path(text: str) -> str:
    parts = [folded(part).replace(" ", "-") for part in text.strip().strip("/").split("/")]
    if len(parts) > SECTION_PARTS_MAX or not all(map(_SECTION_PART.fullmatch, parts)):
        raise SionError(
            f"{text[:80]!r} is no section; write up to {SECTION_PARTS_MAX} short words with "
            "slashes between them, such as communication/slack"
        )
    return "/".join(parts)


class Entry(Struct, frozen=True, kw_only=True):
    KIND: ClassVar[str]
    LENGTH_MAX: ClassVar[int] = 8000

    text: str
    deleted: bool = False

    @property
    def is_current(self) -> bool:
        """Whether look-ups find it."""
        return not self.deleted

    @property
    def names(self) -> tuple[str, ...]:
        """What it is about."""
        return ()

    def labels(self) -> Iterator[str]:
        """While it is current."""
        return (about(self.KIND, name) for name in self.names)

    def check(self) -> None:
        check_text(self.KIND, self.text)
        if not 0 < len(self.text.strip()) <= len(self.text) <= self.LENGTH_MAX:
            raise SionError(
                f"the {self.KIND} has {len(self.text.strip())} characters; write 1 to "
                f"{self.LENGTH_MAX}"
            )
        if len(self.names) > NAMES_MAX:
            raise SionError(f"a {self.KIND} has at most {NAMES_MAX} tags, references or the like")
        for name in self.names:
            if not check_text("name", name.strip(), NAME_LENGTH_MAX):
                raise SionError("a tag, reference or attachment is empty; leave it out")


class Journal(Entry, frozen=True, kw_only=True):
    KIND = "journal"

    nature: Literal["episodic", "relational"] = "episodic"
    tags: tuple[str, ...] = ()
    references: tuple[str, ...] = ()
    superseded_by: int | None = None

    @property
    def is_current(self) -> bool:
        return not self.deleted and self.superseded_by is None

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.tags, *self.references)


class Task(Entry, frozen=True, kw_only=True):
    """One session's work. Its text is its title."""

    KIND = "task"

    session: str
    state: str = "open"
    result: str = ""
    attachments: tuple[str, ...] = ()
    people: tuple[str, ...] = ()
    """The members whom it was for."""

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.attachments, *self.people)

    def labels(self) -> Iterator[str]:
        yield from super().labels()
        yield of_session(self.session)

    def check(self) -> None:
        super().check()
        check_text("state", self.state, NAME_LENGTH_MAX)
        check_text("result", self.result, 4 * self.LENGTH_MAX)


class Todo(Entry, frozen=True, kw_only=True):
    KIND = "todo"
    LENGTH_MAX = 1000

    state: Literal["open", "done", "dropped"] = "open"
    objective: int | None = None

    def labels(self) -> Iterator[str]:
        yield from [still_open(self.KIND)] * (self.state == "open")
        yield from [under(self.objective)] if self.objective is not None else []


class Objective(Entry, frozen=True, kw_only=True):
    KIND = "objective"
    LENGTH_MAX = 1000

    state: Literal["open", "met", "abandoned", "replaced"] = "open"

    def labels(self) -> Iterator[str]:
        yield from [still_open(self.KIND)] * (self.state == "open")


class Reverie(Entry, frozen=True, kw_only=True):
    KIND = "reverie"
    LENGTH_MAX = 200

    section: str
    position: float = 0
    """Its section's are sorted by this, and then by id."""
    durable: bool = False
    yours: bool = False
    """A person wrote or confirmed it, which closes it to the dream for good."""
    sources: tuple[int, ...]
    """The atoms that it rests on."""
    reinforced_seconds: float | None = None
    reviewed_seconds: float | None = None

    def check(self) -> None:
        super().check()
        if self.text != " ".join(self.text.split()):
            raise SionError("a reverie is one line")
        if section_path(self.section) != self.section:
            raise SionError(f"write the section as {section_path(self.section)}")


ENTRY_KINDS: dict[str, type[Entry]] = {
    kind.KIND: kind for kind in (Journal, Task, Todo, Objective, Reverie)
}


def still_open(kind: str) -> str:
    return f"open {kind}"


def under(objective: int) -> str:
    return f"todo under {objective}"


def of_session(session: str) -> str:
    return f"task of {session}"
