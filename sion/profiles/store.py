"""Profiles: an agent, its chain and its settings under a name. Everything here blocks."""

import re
import shutil
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from sion.agent.settings import Settings
from sion.errors import SionError
from sion.store.documents import read_document, write_document
from sion.store.files import sion_home, sync_folder

PROFILE_VERSION = 1
PROFILE_DEFAULT = "assistant"
NAME_LENGTH_MAX = 60

_NAME = re.compile(rf"[a-z0-9][a-z0-9_-]{{0,{NAME_LENGTH_MAX - 1}}}")
_FILE = "profile.json"


class ProfileError(SionError):
    pass


class Profile(Struct, frozen=True, kw_only=True):
    """Ids are hex. The model budgets of a day and a month are the agent's, and are in the bill."""

    name: str
    wallet: str
    agent: Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
    chain: str
    node: str
    devnet: bool = False
    lineage: tuple[str, ...] = ()
    """The agent and its ancestors. With `devnet`, it lets a run begin while the node is away."""
    settings: Settings


class Profiles:
    """Each has a folder, which also holds whatever else is kept for it."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or sion_home() / "profiles"

    def folder_of(self, name: str) -> Path:
        return self.folder / checked_name(name)

    def names(self) -> list[str]:
        found = (path.parent.name for path in self.folder.glob(f"*/{_FILE}"))
        return sorted(filter(_NAME.fullmatch, found))

    def find(self, name: str) -> Profile | None:
        folder = self.folder_of(name)
        profile = read_document(folder / _FILE, Profile, PROFILE_VERSION)
        # A folder that was copied or renamed is a profile of its new name.
        return profile and replace(profile, name=folder.name)

    def load(self, name: str) -> Profile:
        if profile := self.find(name):
            return profile
        raise self._unknown(name)

    def default_name(self) -> str | None:
        """The one that bare `sion` talks to."""
        names = self.names()
        return (
            PROFILE_DEFAULT if PROFILE_DEFAULT in names else names[0] if len(names) == 1 else None
        )

    def check_free(self, name: str) -> None:
        if checked_name(name) in self.names():
            raise _taken(name)

    def save(self, profile: Profile, *, overwrite: bool = False) -> None:
        self.find(profile.name)  # One of a newer format stays as it is.
        path = self.folder_of(profile.name) / _FILE
        try:
            write_document(path, profile, PROFILE_VERSION, overwrite=overwrite)
        except FileExistsError:
            raise _taken(profile.name) from None

    def remove(self, name: str) -> None:
        if checked_name(name) not in self.names():
            raise self._unknown(name)
        shutil.rmtree(self.folder_of(name))
        sync_folder(self.folder)

    def _unknown(self, name: str) -> ProfileError:
        names = self.names()
        advice = f"the profiles are {', '.join(names)}" if names else "`sion setup` makes one"
        return ProfileError(f"there is no profile {checked_name(name)}; {advice}")


def checked_name(text: str, what: str = "profile") -> str:
    if not _NAME.fullmatch(name := text.strip().lower()):
        raise ProfileError(
            f"{text[:80]!r} cannot name a {what}; use up to {NAME_LENGTH_MAX} letters, digits, "
            "hyphens and underscores"
        )
    return name


def _taken(name: str) -> ProfileError:
    return ProfileError(
        f"the profile {checked_name(name)} exists; add --replace, or pick another name"
    )
