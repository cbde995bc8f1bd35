"""Making a backup: a folder that appears whole or not at all."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sion.errors import SionError
from sion.ops.upkeep.copying import bytes_to_copy, copy_chain
from sion.ops.upkeep.damage import with_way_out
from sion.ops.upkeep.folders import MANIFEST, DataFolder, existing_folder
from sion.ops.upkeep.manifest import EVIDENCE_NAME, Manifest, write_manifest
from sion.ops.upkeep.room import room_for
from sion.store.files import make_private_folder, sync_folder, write_file

_UNFINISHED = ".unfinished-backup"


def back_up(data_dir: Path, destination: Path) -> Manifest:
    """It holds every block that the node had answered when this was called."""
    source, destination = existing_folder(data_dir), Path(os.path.realpath(destination))
    _check_destination(source, destination)
    make_private_folder(destination.parent)
    # An existing folder may be a mount point, which nothing can be renamed to.
    inside = destination.exists()
    draft = destination / _UNFINISHED if inside else Path(f"{destination}{_UNFINISHED}")
    way_out = "no backup was made, so free some space or choose another disk"
    with (
        _drafting(draft),
        room_for(bytes_to_copy(source), draft.parent, way_out),
        with_way_out(source),
    ):
        copy = DataFolder(draft, source.solo)
        head = copy_chain(source, draft)
        if not source.solo:
            copy_evidence(source, copy)
        manifest = write_manifest(copy, head)
        if inside:
            _move_up(draft)
        else:
            draft.rename(destination)
            sync_folder(destination.parent)
    return manifest


def copy_evidence(source: DataFolder, target: DataFolder) -> None:
    """What the target has already stays as it is."""
    for path in source.node.evidence.glob("*"):
        if EVIDENCE_NAME.fullmatch(path.name) and path.is_file():
            with suppress(FileExistsError):
                write_file(target.node.evidence / path.name, path.read_bytes(), overwrite=False)


def _check_destination(source: DataFolder, destination: Path) -> None:
    if any(
        each.exists() and each.samefile(source.path) for each in (destination, *destination.parents)
    ):
        raise SionError(f"{destination} is inside the node's folder; keep a backup somewhere else")
    if not destination.exists():
        return
    if not destination.is_dir():
        raise SionError(f"{destination} is a file; a backup needs a new or an empty folder")
    if set(os.listdir(destination)) - {_UNFINISHED, "lost+found"}:
        raise SionError(f"{destination} is not empty; a backup needs a new or an empty folder")


@contextmanager
def _drafting(draft: Path) -> Iterator[None]:
    """An empty folder of this process's alone. What a killed one left there is cleared."""
    draft.mkdir(mode=0o700, exist_ok=True)
    descriptor = os.open(draft, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SionError(f"another backup is being written to {draft}; wait for it") from None
        try:
            for path in draft.iterdir():
                _remove(path)
            yield
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    finally:
        os.close(descriptor)


def _move_up(draft: Path) -> None:
    """The manifest goes last, since it is what makes a folder a backup."""
    destination, moved = draft.parent, []
    with suppress(PermissionError):  # of a folder that is someone else's; the files are private
        destination.chmod(0o700)
    try:
        for path in sorted(draft.iterdir(), key=lambda path: path.name == MANIFEST):
            moved.append(path.rename(destination / path.name))
            sync_folder(destination)
    except BaseException:
        for path in reversed(moved):
            _remove(path)
        raise


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()
