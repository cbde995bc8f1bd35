"""What is remembered about a workspace between runs: the marks that no pattern gives."""

import asyncio
import json
import os
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import ExitStack, asynccontextmanager

import msgspec
from blake3 import blake3
from msgspec import Struct

from sion.agent.workspace.tree import Tree, lineage, parent
from sion.cancelling import to_the_end
from sion.errors import SionError
from sion.store.files import InUse, StoreError, check_version, locked, sion_home, write_file

VERSION = 1
PATHS_MAX = 5000
TURN_SECONDS_MAX = 900

_POLL_SECONDS = 0.02


class Running(Struct, frozen=True):
    """A command that has not been accounted for. It outlasts a crash."""

    since_ns: int
    until_ns: int
    outside_inodes: frozenset[int]
    """Of the outside files, any of which it may move."""


class Remembered(Struct, frozen=True):
    made_outside: frozenset[str] = frozenset()
    """A stranger may have chosen both the name and the content."""
    changed_outside: frozenset[str] = frozenset()
    confidential: frozenset[str] = frozenset()
    running: Running | None = None

    @property
    def outside(self) -> frozenset[str]:
        return self.made_outside | self.changed_outside


class Memory:
    """One file, which is changed only by whoever has the workspace's turn."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        key = blake3(os.fsencode(tree.root)).hexdigest()[:16]
        name = "".join(letter for letter in tree.root.name if letter.isalnum())[:40]
        self.path = sion_home() / "agents" / "workspaces" / f"{name}-{key}.json"
        self._last = (b"", Remembered())

    def load(self) -> Remembered:
        try:
            content = self.path.read_bytes()
            if content != (last := self._last)[0] or not content:
                # Python's own decoder, since a file's name need not be valid Unicode.
                fields = json.loads(content)
                check_version(self.path, fields["version"], VERSION)
                last = self._last = (content, msgspec.convert(fields, Remembered))
        except FileNotFoundError:
            return Remembered()
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise StoreError(
                f"cannot read the workspace's marks in {self.path} ({error}); "
                "mend the file, or delete it to forget them"
            ) from None
        return last[1]

    def update(
        self,
        *,
        made_outside: Iterable[str] = (),
        changed_outside: Iterable[str] = (),
        confidential: Iterable[str] = (),
        running: Running | None,
    ) -> None:
        """Adds marks, and forgets those of files that are gone."""
        old = self.load()
        new = Remembered(
            self._merged(old.made_outside, made_outside),
            self._merged(old.changed_outside, changed_outside),
            self._merged(old.confidential, confidential),
            running,
        )
        if new != old:
            self._store(new)

    def forget(self, paths: Sequence[str]) -> None:
        """Clears the outside marks of these files and folders. The empty path is the top."""
        old = self.load()

        def is_within(marked: str, path: str) -> bool:
            return not path or path in lineage(marked)

        for path in filter(None, paths):
            if not any(is_within(marked, path) for marked in old.outside):
                raise SionError(f"{path[:200]!r} has no mark of its own; name one that is listed")
        cleared = {marked for marked in old.outside if any(is_within(marked, p) for p in paths)}
        made, changed = old.made_outside - cleared, old.changed_outside - cleared
        self._store(
            Remembered(made, changed, old.confidential, None if "" in paths else old.running)
        )

    def _store(self, remembered: Remembered) -> None:
        lists = {
            name: sorted(getattr(remembered, name))
            for name in ("made_outside", "changed_outside", "confidential")
        }
        fields = {"version": VERSION, "workspace": str(self._tree.root), **lists}
        fields["running"] = msgspec.to_builtins(remembered.running)
        write_file(self.path, json.dumps(fields, indent=1).encode())

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """One command or change at a time, across processes, so that each change has one author."""
        deadline = time.monotonic() + TURN_SECONDS_MAX
        lock = self.path.with_suffix(".lock")
        with ExitStack() as stack:
            while True:
                try:
                    await to_the_end(
                        asyncio.to_thread(stack.enter_context, locked(lock, wait=False))
                    )
                    break
                except InUse:
                    if time.monotonic() > deadline:
                        raise InUse("another run keeps the workspace busy; try later") from None
                await asyncio.sleep(_POLL_SECONDS)
            yield

    def _merged(self, old: frozenset[str], added: Iterable[str]) -> frozenset[str]:
        paths = {path for path in old if not self._is_gone(path)}.union(added)
        while True:
            paths = {path for path in paths if paths.isdisjoint(lineage(parent(path)))}
            deepest = max((path.count("/") for path in paths), default=0)
            if len(paths) <= PATHS_MAX or not deepest:
                return frozenset(paths)
            paths = {parent(path) if path.count("/") == deepest else path for path in paths}

    def _is_gone(self, path: str) -> bool:
        try:
            os.lstat(self._tree.root / path)
        except OSError as error:  # a folder that a command closed still holds its files
            return isinstance(error, FileNotFoundError | NotADirectoryError)
        return False
