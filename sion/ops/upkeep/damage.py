"""What is wrong with a stored chain, and the way out, which depends on whose folder it is."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import lmdb

from sion._native.runs import DamagedRun
from sion._native.tree import DamagedState
from sion.ledger.chain import BrokenInvariant
from sion.ledger.headers import BadProof
from sion.ops.upkeep.folders import DataFolder
from sion.store.files import StoreError


class Damage(StoreError):
    """`derived` says that a whole log can make the damaged part again."""

    def __init__(self, what: str, *, derived: bool = False) -> None:
        super().__init__(what)
        self.derived = derived


@contextmanager
def found_in(original: Path, copy: Path | None = None, *, derived: bool = False) -> Iterator[None]:
    """Turns a store's complaints into `Damage`, about the folder that was copied."""
    try:
        yield
    except (StoreError, DamagedRun, DamagedState, BadProof, BrokenInvariant) as error:
        if isinstance(error.__cause__, OSError | lmdb.DiskError | lmdb.MemoryError):
            raise
        text = str(error).replace(str(copy or original), str(original))
        if isinstance(error, Damage):
            raise Damage(text, derived=error.derived) from None
        what, _, advice = text.rpartition("; ")
        if "upgrade sion" in advice:
            raise StoreError(text) from None
        derived |= isinstance(error, DamagedRun | DamagedState)
        raise Damage(what or text, derived=derived) from None


@contextmanager
def with_way_out(folder: DataFolder | None) -> Iterator[None]:
    """None is for a backup."""
    try:
        yield
    except Damage as damage:
        raise StoreError(f"{damage}; {_way_out(folder, damage)}") from None


def _way_out(folder: DataFolder | None, damage: Damage) -> str:
    if folder is None:
        return "this backup cannot be used, so fetch it again or take another"
    if not folder.solo:
        return (
            f"stop the node, then use `sion node restore`, or move {folder.chain} away so that "
            "it joins again"
        )
    if damage.derived:
        return (
            f"stop the node and delete both {folder.state} and {folder.index}, and the next start "
            "rebuilds them from the log"
        )
    return "stop the node, then use `sion node restore`"
