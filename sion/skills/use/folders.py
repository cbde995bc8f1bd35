"""Finding the skills in some folders. It blocks."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sion.agent.workspace.finding import has_settled
from sion.agent.workspace.tree import is_file, stamp
from sion.errors import SionError
from sion.skills.bundles import SOURCE
from sion.skills.skill import SKILL_FILE, Skill, read_skill, skill_file_among
from sion.skills.sources import Source, read_source

DEPTH_MAX = 6
"""Collections sort their skills into folders."""
FOLDERS_MAX = 20_000
"""Beneath one that is given."""

SET_ASIDE = re.compile(r".+\.(falsified|expired|degraded)-([0-9a-f]{8})(?:-\w+)?")

_Stamps = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Found:
    skill: Skill
    source: Source
    file: Path
    folder: Path
    """As it was reached, which may be through a link."""
    real_paths: tuple[str, str]
    """Of the folder and the file."""

    @property
    def is_marked(self) -> bool:
        return _is_marked(self.source)


@dataclass
class Shelf:
    skills: dict[str, Found] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    """Why a skill is not loaded."""
    clashes: list[str] = field(default_factory=list)
    set_aside: list[Path] = field(default_factory=list)

    def add(self, found: Found) -> None:
        """An installed release wins, and else the first."""
        first = self.skills.setdefault(name := found.skill.name, found)
        if first.real_paths != found.real_paths:
            if found.source.installed and not first.source.installed:
                self.skills[name], found = found, first
            self.clashes.append(
                f"{found.file}:1: the name {name} is taken by {self.skills[name].folder}; "
                "rename one of them"
            )


# For each folder that holds any, what its last reading found. A process's sessions share it.
_read_before: dict[Path, dict[str, tuple[_Stamps, Found]]] = {}


def load(folders: Sequence[Path], workspace: str | None = None) -> Shelf:
    """Each is one skill's folder, or holds such. One that is missing holds none."""
    shelf = Shelf()
    writable = workspace and os.path.realpath(workspace)
    for top in dict.fromkeys(folders):
        before, now = _read_before.pop(top, {}), {}
        for file, real_folder in _skill_files(top, shelf):
            try:
                stamps = _stamps(file)
                known, found = before.get(file, ((), None))
                if (
                    found is None
                    or not known
                    or (known, found.real_paths[0]) != (stamps, real_folder)
                ):
                    found = _read(Path(file), real_folder)
            except SionError as error:
                shelf.faults.append(str(error))
                continue
            now[file] = stamps, found
            if writable and any(overlap(writable, path) for path in found.real_paths):
                shelf.faults.append(f"{file}:1: it leads into the workspace; move it out")
            else:
                shelf.add(found)
        if now:
            _read_before[top] = now
    return shelf


def overlap(one: str, other: str) -> bool:
    """Of two real paths."""
    one, other = one.rstrip("/") + "/", other.rstrip("/") + "/"
    return one.startswith(other) or other.startswith(one)


def _skill_files(top: Path, shelf: Shelf) -> Iterator[tuple[str, str]]:
    """Each with its folder's real path."""
    pending = [(str(top), os.path.realpath(top), 0)]
    for count, (folder, real, depth) in enumerate(pending):
        if count == FOLDERS_MAX:
            shelf.faults.append(f"{top} holds over {FOLDERS_MAX} folders; the rest are not read")
            return
        if SET_ASIDE.fullmatch(os.path.basename(folder)):
            shelf.set_aside.append(Path(folder))
            continue
        if os.path.lexists(file := f"{folder}/{SKILL_FILE}"):
            yield file, real
            continue
        try:
            with os.scandir(folder) as listed:
                entries = {entry.name: entry for entry in listed}
        except OSError as error:
            if depth or not isinstance(error, FileNotFoundError):
                shelf.faults.append(f"cannot read {folder}: {error.strerror}")
            continue
        if name := skill_file_among(entries):
            yield f"{folder}/{name}", real
            continue
        for name, entry in sorted(entries.items()) if depth < DEPTH_MAX else ():
            if name.startswith(".") or name == "node_modules":
                continue
            if not entry.is_symlink():
                pending += [(entry.path, f"{real}/{name}", depth + 1)] * entry.is_dir()
            elif not os.path.isfile(entry.path):
                pending.append((entry.path, os.path.realpath(entry.path), depth + 1))


def _stamps(file: str) -> _Stamps:
    """Empty if a change could still go unseen."""
    source = f"{os.path.dirname(file)}/{SOURCE}"
    try:
        statuses = [os.stat(file), *([os.stat(source)] if os.path.lexists(source) else [])]
    except OSError as error:
        raise SionError(f"{error.filename}:1: cannot read it: {error.strerror}") from None
    if not all(map(is_file, statuses)):
        raise SionError(f"{file}:1: it or its {SOURCE} is no ordinary file; put one in its place")
    return tuple(map(stamp, statuses)) if all(map(has_settled, statuses)) else ()


def _read(file: Path, real_folder: str) -> Found:
    """A writer sets a mark before the text and lifts it after, so one of two readings has it."""
    source = read_source(folder := file.parent)
    skill = read_skill(file)
    source = source if _is_marked(source) else read_source(folder)
    real_file = os.path.realpath(file) if file.is_symlink() else f"{real_folder}/{file.name}"
    return Found(skill, source, file, folder, (real_folder, real_file))


def _is_marked(source: Source) -> bool:
    return bool(source.outside or source.confidential)
