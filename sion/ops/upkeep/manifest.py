"""What a backup says that it holds. It shows accidents; a forger could write another."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

from blake3 import blake3
from msgspec import Meta, Struct

from sion.errors import SionError
from sion.ledger.headers import Header
from sion.ops.upkeep.copying import chunks
from sion.ops.upkeep.damage import Damage, found_in
from sion.ops.upkeep.folders import GENESIS, LOG, MANIFEST, SEED, DataFolder
from sion.store.documents import read_document, write_document
from sion.store.files import write_file

BACKUP_VERSION = 1

EVIDENCE_NAME = re.compile(r"\w[\w .()+-]*")

_CHAIN_FILE = r"blocks\.log|state/data\.mdb|index/[a-z]+/[0-9]+-[0-9]+\.run"
# Nothing else is ever written by a restore, whatever a manifest lists.
_SOLO_FILE = re.compile(rf"genesis|validators\.seed|{_CHAIN_FILE}")
_NODE_FILE = re.compile(
    rf"genesis|evidence/{EVIDENCE_NAME.pattern}|chain/(seal|epochs/[0-9]+|{_CHAIN_FILE})"
)

_Hex = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]


class StoredFile(Struct, frozen=True):
    size: int
    blake3: _Hex


class Manifest(Struct, frozen=True):
    solo: bool
    chain_id: _Hex
    height: int
    header: _Hex
    files: dict[str, StoredFile]

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files.values())

    def log_name(self) -> str:
        return DataFolder(Path(), self.solo).log.as_posix()

    def check_head(self, head: Header, backup: Path) -> None:
        stated = self.chain_id, self.height, self.header
        if stated != (head.chain_id.hex(), head.height, head.digest.hex()):
            raise Damage(f"the chain in {backup} does not end at the header that {MANIFEST} states")


def write_manifest(folder: DataFolder, head: Header) -> Manifest:
    files = {}
    for path in sorted(filter(Path.is_file, folder.path.rglob("*"))):
        hasher = blake3()
        with path.open("rb") as file:
            size = sum(map(len, _hashed(chunks(file), hasher)))
        files[path.relative_to(folder.path).as_posix()] = StoredFile(size, hasher.hexdigest())
    manifest = Manifest(folder.solo, head.chain_id.hex(), head.height, head.digest.hex(), files)
    write_document(folder.path / MANIFEST, manifest, BACKUP_VERSION)
    return manifest


def read_manifest(backup: Path) -> Manifest:
    path = backup / MANIFEST
    if not path.is_file():
        raise SionError(
            f"{backup} is not a backup, since it has no {MANIFEST}; "
            "name a folder that `sion node backup` made"
        )
    with found_in(backup):
        manifest = read_document(path, Manifest, BACKUP_VERSION)
    assert manifest
    for name in manifest.files:
        if not (_SOLO_FILE if manifest.solo else _NODE_FILE).fullmatch(name):
            raise Damage(f"{path} lists {name[:80]!a}, which is no part of a backup")
    for name in (GENESIS, SEED, LOG) if manifest.solo else (GENESIS, manifest.log_name()):
        if name not in manifest.files:
            raise Damage(f"{path} does not list {name}")
    return manifest


def unpack(backup: Path, manifest: Manifest, path: Path) -> DataFolder:
    """Copies the listed files into an empty folder, and checks the very bytes that it writes."""
    for name, stated in manifest.files.items():
        source, hasher = backup / name, blake3()
        if not source.is_file():
            raise Damage(f"{source} is missing")
        with source.open("rb") as file:
            if (size := os.fstat(file.fileno()).st_size) != stated.size:
                raise Damage(f"{source} has {size:,} bytes, and had {stated.size:,}")
            write_file(path / name, _hashed(chunks(file, size), hasher))
        if hasher.hexdigest() != stated.blake3:
            raise Damage(f"{source} has changed since the backup was made")
    return DataFolder(path, manifest.solo)


def _hashed(content: Iterable[bytes], hasher: blake3) -> Iterator[bytes]:
    for chunk in content:
        hasher.update(chunk)
        yield chunk
