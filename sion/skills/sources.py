"""Where an agent keeps its skills, and the record in each of where it came from. It blocks."""

from pathlib import Path

from msgspec import Struct

from sion.agent.sessions import agents_folder
from sion.skills.bundles import SOURCE
from sion.store.documents import read_document, write_document

_VERSION = 1


class Installed(Struct, frozen=True, kw_only=True):
    """Ids are hex."""

    chain: str
    release: str
    version: str
    root: str
    reservation: str
    until: int
    """The reservation's last Pulse."""
    bonds: tuple[str, ...]
    """Those beneath the release that were unbroken when it was installed."""


class Source(Struct, frozen=True, omit_defaults=True):
    """A skill without one is its operator's, or was written by a session with no marks."""

    installed: Installed | None = None
    outside: str | None = None
    confidential: str | None = None
    """With `outside`, what the session that wrote it had read."""


def own_skills(agent: str) -> Path:
    return agents_folder() / "skills" / agent


def read_source(skill: Path) -> Source:
    return read_document(skill / SOURCE, Source, _VERSION) or Source()


def write_source(skill: Path, source: Source) -> None:
    write_document(skill / SOURCE, source, _VERSION)
