"""Telling the kinds of --data-dir apart. Run as another kind, a folder could lose its blocks."""

from enum import Enum
from pathlib import Path

from sion.errors import SionError
from sion.node.cluster.folder import NodeFolder
from sion.store.files import expanded, sion_home

PROCESSES_FILE = "processes.json"


class FolderKind(Enum):
    SOLO = "a devnet in one process", "sion devnet"
    PROCESSES = "a devnet of several processes", "sion devnet --processes"
    NODE = "a validator or a follower", "sion node run"


def kind_of(folder: Path) -> FolderKind | None:
    if (folder / "validators.seed").exists() or (folder / "blocks.log").exists():
        return FolderKind.SOLO
    if (folder / PROCESSES_FILE).exists():
        return FolderKind.PROCESSES
    if (folder / "genesis").is_file() or any(NodeFolder(folder).keys.glob("[0-9]*.seed")):
        return FolderKind.NODE
    return None


def check_kind(folder: Path, wanted: FolderKind) -> None:
    """An unused folder passes as any kind."""
    if (found := kind_of(folder)) and found is not wanted:
        what, command = found.value
        raise SionError(
            f"{folder} is the folder of {what}, which `{command}` runs; "
            f"give --data-dir another for {wanted.value[0]}"
        )


def node_folder(path: Path | None) -> NodeFolder:
    """What --data-dir names, for the commands of a validator or a follower."""
    folder = NodeFolder(expanded(path or sion_home() / "node"))
    if folder.path.exists() and not folder.path.is_dir():
        raise SionError(f"{folder.path} is a file; give --data-dir a folder")
    check_kind(folder.path, FolderKind.NODE)
    if folder.chain.exists() and not (folder.path / "genesis").exists():
        raise SionError(
            f"{folder.path} holds no node's genesis, but has a {folder.chain.name!r} that a node "
            "would write over; give --data-dir another folder"
        )
    return folder
