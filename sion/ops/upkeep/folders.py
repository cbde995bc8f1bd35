"""The two kinds of data folder: a solo devnet's, and a validator's or a follower's."""

from dataclasses import dataclass
from pathlib import Path

from sion.client.own_node import chain_folder
from sion.errors import SionError
from sion.node.cluster.folder import NodeFolder
from sion.ops.operators.folders import FolderKind, kind_of
from sion.store.files import sion_home

GENESIS = "genesis"
SEED = "validators.seed"
LOG = "blocks.log"
MANIFEST = "manifest.json"
INDEXES = ("slots", "digests", "accounts")


@dataclass(frozen=True)
class DataFolder:
    path: Path
    solo: bool

    @property
    def node(self) -> NodeFolder:
        return NodeFolder(self.path)

    @property
    def chain(self) -> Path:
        return self.path if self.solo else self.node.chain

    @property
    def log(self) -> Path:
        return self.chain / LOG

    @property
    def state(self) -> Path:
        return self.chain / "state"

    @property
    def index(self) -> Path:
        return self.chain / "index"

    def signed_height(self) -> int:
        """A solo node keeps a block's signatures once it is durable, so the log must reach them."""
        names = (path.name for path in (self.chain / "signatures").glob("*"))
        return max((int(name) for name in names if name.isdecimal()), default=0)


def default_folder(solo: bool | None = None) -> Path:
    """Without `solo`, a validator's or a follower's if there is one."""
    node = sion_home() / "node"
    if solo is None:
        solo = not node.exists()
    return chain_folder() if solo else node


def is_backup(path: Path) -> bool:
    return (path / MANIFEST).exists()


def find_folder(path: Path) -> DataFolder | None:
    """None if nothing there is a node's."""
    if is_backup(path):
        raise SionError(f"{path} is a backup; give --data-dir a node's own folder")
    if (kind := kind_of(path)) is FolderKind.PROCESSES:
        raise SionError(
            f"{path} holds several validators; name one, as in --data-dir {path / 'validator-1'}"
        )
    if (path / "seal").exists() and (path.parent / GENESIS).exists():
        raise SionError(f"{path} is only a part of a node's folder; use --data-dir {path.parent}")
    if kind is None and not (NodeFolder(path).chain / "seal").exists():
        return None
    return DataFolder(path, solo=kind is FolderKind.SOLO)


def existing_folder(path: Path) -> DataFolder:
    if (folder := find_folder(path)) is None:
        raise SionError(f"{path} holds no chain; name a node's folder with --data-dir")
    return folder
