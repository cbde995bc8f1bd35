"""Replacing a log's folder, so that a crash at any point loses neither the old nor the new."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

from sion.ledger.fields import short
from sion.memory.log import log_folder, restore_scratch, use_lock
from sion.store.files import InUse, locked, make_private_folder, sync_folder


class Swap:
    """It blocks."""

    def __init__(self, log: bytes) -> None:
        self.folder = log_folder(log)
        self.scratch = restore_scratch(self.folder)
        self.new = self.scratch / "new"
        self.set_aside: list[Path] = []
        """Old folders that were kept."""
        self._old = self.folder.with_suffix(".replaced")

    def replace(self, *, keep_old: bool) -> None:
        if self.folder.exists():
            _move(self.folder, self._old)
        _move(self.new, self.folder)
        if self._old.exists() and not keep_old:  # an erasure would miss its texts
            _move(self._old, self.scratch / "old")

    def move_to(self, other: bytes) -> None:
        """For a log that was just opened. The old folder stays."""
        _move(self.new, log_folder(other))

    def tidy(self) -> None:
        """Also after a crash: a swap that was half done is undone."""
        if self._old.exists() and not self.folder.exists():
            _move(self._old, self.folder)
        elif self._old.exists():
            names = (self.folder.with_suffix(f".damaged-{number}") for number in count(1))
            _move(self._old, aside := next(name for name in names if not name.exists()))
            self.set_aside.append(aside)
        if self.scratch.exists():
            shutil.rmtree(self.scratch)


@contextmanager
def swapping(log: bytes) -> Iterator[Swap]:
    """Nobody else has the log open meanwhile."""
    swap = Swap(log)
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(use_lock(swap.folder), wait=False))
        except InUse:
            raise InUse(
                f"memory log {short(log)} is in use; stop its agent's sessions, runner, scheduler "
                "and server, and then restore it"
            ) from None
        swap.tidy()
        stack.callback(swap.tidy)
        make_private_folder(swap.scratch)
        yield swap


def _move(source: Path, target: Path) -> None:
    source.rename(target)
    for parent in {source.parent, target.parent}:
        sync_folder(parent)
