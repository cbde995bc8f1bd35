"""Finds the files that bear one kind of mark. It blocks."""

import os
import stat
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from blake3 import blake3

from sion.agent.workspace import tree as trees
from sion.agent.workspace.patterns import Patterns
from sion.agent.workspace.tree import Status, Tree, is_file, is_folder, lineage, stamp

# Shorter files are alike by chance.
COPY_BYTES_MIN = 8

# A file system's clock moves in steps, and a second change within one leaves no trace.
_SETTLING_NS = 50_000_000


def has_settled(status: Status) -> bool:
    return time.time_ns() - status.st_ctime_ns > _SETTLING_NS


@dataclass
class Marked:
    """The marked files at one moment."""

    patterns: Patterns
    digest: Callable[[str, Status], bytes | None]
    roots: set[str] = field(default_factory=set)
    """Files, and folders that are marked with all that they hold."""
    linked: set[str] = field(default_factory=set)
    """Those of the roots that are marked because a marked link leads to them."""
    entries: dict[str, Status] = field(default_factory=dict)
    """The roots and all beneath them."""
    _digests: dict[int, set[bytes | None]] = field(default_factory=dict)

    def covers(self, path: str, *, folder: bool = False) -> bool:
        """By its place alone, whether or not it exists."""
        return not self.roots.isdisjoint(lineage(path)) or self.patterns.cover(path, folder=folder)

    def includes(self, path: str, status: Status | None) -> bool:
        if self.covers(path, folder=bool(status and is_folder(status))):
            return True
        return bool(status and self.has_copy(path, status))

    def has_copy(self, path: str, status: Status) -> bool:
        """Whether it is a hard link to a marked file, or has the same content."""
        if (status.st_dev, status.st_ino) in self._inodes:
            return True
        if not is_file(status) or status.st_size not in self._by_size:
            return False
        if status.st_size not in self._digests:
            alike = self._by_size[status.st_size]
            self._digests[status.st_size] = {
                self.digest(each, self.entries[each]) for each in alike
            }
        return self.digest(path, status) in self._digests[status.st_size] - {None}

    @cached_property
    def _inodes(self) -> set[tuple[int, int]]:
        return {(status.st_dev, status.st_ino) for status in self.entries.values()}

    @cached_property
    def _by_size(self) -> dict[int, list[str]]:
        sizes: dict[int, list[str]] = {}
        for path, status in self.entries.items():
            if is_file(status) and status.st_size >= COPY_BYTES_MIN:
                sizes.setdefault(status.st_size, []).append(path)
        return sizes


class Finder:
    """Looks again only into folders and files that have changed."""

    def __init__(self, tree: Tree, patterns: Patterns) -> None:
        self._tree = tree
        self._patterns = patterns
        self._folders: dict[str, tuple[tuple[int, ...], list[str], list[str]]] = {}
        self._digests: dict[str, tuple[tuple[int, ...], bytes]] = {}

    def find(self, remembered: Iterable[str]) -> Marked:
        marked = Marked(self._patterns, self._digest)
        waiting = [*self._matching(), *remembered]
        while waiting:
            root = waiting.pop()
            if root in marked.entries or not (top := self._tree.status(root)):
                continue
            marked.roots.add(root)
            for path, status in [(root, top), *(self._tree.walk(root) if is_folder(top) else ())]:
                marked.entries[path] = status
                if stat.S_ISLNK(status.st_mode) and (target := self._tree.follow(path)):
                    waiting.insert(0, target)
                    marked.linked.add(target)
        marked.linked &= marked.roots
        return marked

    def _matching(self) -> list[str]:
        found, waiting, folders = [], [""], {}
        while waiting:
            folder = waiting.pop()
            if not (status := self._tree.status(folder)):
                continue
            known = self._folders.get(folder)
            if not known or known[0] != stamp(status):
                known = (stamp(status) if has_settled(status) else (), *self._look_into(folder))
            folders[folder] = known
            found += known[1]
            waiting += known[2]
            if len(folders) > trees.ENTRIES_MAX:
                raise trees.TooManyFiles
        self._folders = folders
        return found

    def _look_into(self, folder: str) -> tuple[list[str], list[str]]:
        """What matches in a folder, and the folders in it to look into next."""
        matching, further = [], []
        try:
            entries = self._tree.entries(folder)
        except (FileNotFoundError, NotADirectoryError):
            entries = []
        except OSError:
            if not folder:
                raise
            return [folder], []  # what cannot be looked into may hold anything
        for path, status in entries:
            if not self._patterns.reach(path):
                continue
            as_folder = is_folder(status) or self._leads_to_folder(path, status)
            if self._patterns.match(path, folder=as_folder) or _is_too_deep(path, status):
                matching.append(path)
            elif is_folder(status):
                further.append(path)
        return matching, further

    def _leads_to_folder(self, path: str, status: Status) -> bool:
        return stat.S_ISLNK(status.st_mode) and os.path.isdir(self._tree.root / path)

    def _digest(self, path: str, status: Status) -> bytes | None:
        if (known := self._digests.get(path)) and known[0] == stamp(status):
            return known[1]
        with suppress(OSError), self._tree.file(path) as (file, _):
            settled, hasher = has_settled(status), blake3()
            while chunk := file.read(1 << 20):
                hasher.update(chunk)
            if settled:
                self._digests[path] = (stamp(status), hasher.digest())
            return hasher.digest()
        return None


def _is_too_deep(path: str, status: Status) -> bool:
    return is_folder(status) and len(path) > trees.PATH_CHARACTERS_MAX
