"""One skill's place among an agent's, and the files that installing keeps beside it. It blocks."""

import os
import shutil
import tempfile
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Self

from msgspec import Struct

from sion.errors import SionError
from sion.skills.bundles import Bundle, skills_home
from sion.skills.sources import Installed, Source, own_skills, read_source, write_source
from sion.store.documents import read_document, write_document
from sion.store.files import locked, make_private_folder, sync_folder

_VERSION = 1


class _Signed(Struct):
    reservations: dict[str, int]


class Slot:
    def __init__(self, agent: bytes, name: str) -> None:
        self.folder = own_skills(agent.hex()) / name
        self._work = skills_home() / "installs" / agent.hex() / name

    @classmethod
    def of_all_agents(cls, name: str) -> list[Self]:
        found = sorted((skills_home() / "installs").glob(f"{'[0-9a-f]' * 64}/{name}"))
        return [cls(bytes.fromhex(each.parent.name), name) for each in found]

    def installed(self) -> Installed | None:
        is_folder = self.folder.is_dir() and not self.folder.is_symlink()
        return read_source(self.folder).installed if is_folder else None

    def replaceable(self) -> Installed | None:
        """The release that is there, if anything is."""
        if (installed := self.installed()) is None and os.path.lexists(self.folder):
            raise SionError(
                f"{self.folder} is your own skill or the agent's, and is never overwritten; "
                "move it away first"
            )
        return installed

    def lock(self) -> AbstractContextManager[None]:
        return locked(self._work / "lock", wait=False)

    def reservations(self) -> dict[str, int]:
        """Each that may be live, with the last Pulse in which it could be made."""
        signed = read_document(self._work / "reservations.json", _Signed, _VERSION)
        return signed.reservations if signed else {}

    def note_reservations(self, reservations: dict[str, int]) -> None:
        write_document(self._work / "reservations.json", _Signed(reservations), _VERSION)

    def put(self, bundle: Bundle, installed: Installed) -> Path | None:
        """Returns what `remove` does. An agent sees all of one version or none."""
        staged = self._work / "new"
        shutil.rmtree(staged, ignore_errors=True)
        bundle.unpack(staged)
        write_source(staged, Source(installed))
        make_private_folder(self.folder.parent)
        return self.remove(staged)

    def remove(self, successor: Path | None = None) -> Path | None:
        """Files that someone has changed are not deleted. Returns where they then are."""
        old, kept = self._work / "old", None
        shutil.rmtree(old, ignore_errors=True)
        if installed := self.replaceable():
            if not self._is_intact(installed):
                kept = Path(tempfile.mkdtemp(prefix="changed-", dir=self._work))
            self.folder.rename(kept or old)
        if successor:
            successor.rename(self.folder)
        sync_folder(self.folder.parent)
        shutil.rmtree(old, ignore_errors=True)
        return kept

    def _is_intact(self, installed: Installed) -> bool:
        if os.path.lexists(self.folder / ".git"):  # someone's work, which the root leaves out
            return False
        with suppress(SionError):
            return Bundle.read(self.folder).root.hex() == installed.root
        return False
