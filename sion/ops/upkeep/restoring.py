"""Putting a backup's chain in a node's folder, once a copy of it has opened there."""

import itertools
import os
import shutil
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from sion.errors import SionError
from sion.ledger.chain import Chain
from sion.ledger.headers import HEADER_BYTES, Header
from sion.ledger.storage import read_genesis
from sion.node.cluster.joining import finish_swap
from sion.ops.upkeep.backups import copy_evidence
from sion.ops.upkeep.damage import found_in, with_way_out
from sion.ops.upkeep.folders import GENESIS, LOG, SEED, DataFolder, default_folder, find_folder
from sion.ops.upkeep.manifest import Manifest, read_manifest, unpack
from sion.ops.upkeep.opening import check_signers, open_chain, vetted_genesis
from sion.ops.upkeep.room import room_for
from sion.store.files import InUse, StoreError, locked, make_private_folder, sync_folder, write_file
from sion.store.log import FIRST_RECORD, FRAME_BYTES, AppendLog

GO_BACK = "--lose-newer-blocks"

_STAGING = ".unfinished-restore"
_NOBODYS = frozenset({_STAGING, "lock", "genesis.lock", "starting.lock", "lost+found"})


@dataclass(frozen=True)
class Restored:
    folder: DataFolder
    manifest: Manifest
    replaced: Path | None
    """Where the chain that was there is kept, as a data folder of its own."""
    went_back: bool


def restore(backup: Path, data_dir: Path | None, *, go_back: bool = False) -> Restored:
    """Without `data_dir`, into the default folder for the backup's kind of node."""
    with with_way_out(None):
        manifest = read_manifest(backup)
    target = DataFolder(data_dir or default_folder(manifest.solo), manifest.solo)
    _check_target(target, manifest)
    way_out = "nothing was replaced, so free some space there"
    with _staging(target) as staging:
        _check_target(target, manifest)  # again, now that no node can change it
        with room_for(manifest.size, target.path, way_out), with_way_out(None):
            staged = unpack(backup, manifest, staging)
            with found_in(backup, staging), open_chain(staged, vetted_genesis(staged)) as chain:
                manifest.check_head(chain.head, backup)
                check_signers(staged, chain.genesis, chain.head)
                loss = _what_is_lost(target, staged, chain) if target.solo else None
        if loss and not go_back:
            raise SionError(
                f"{loss}, and the backup ends at block {manifest.height}. Going back loses "
                "transactions that were answered, and the node will sign other headers for their "
                f"heights. If that is meant, add {GO_BACK}; each client then needs "
                "`sion verify --forget`"
            )
        replaced = (_replace_solo if target.solo else _replace_chain)(target, staged)
    return Restored(target, manifest, replaced, went_back=bool(loss))


def _check_target(target: DataFolder, manifest: Manifest) -> None:
    if not target.path.exists():
        return
    if not target.path.is_dir():
        raise SionError(f"{target.path} is a file; give --data-dir a node's folder, or a new one")
    if (found := find_folder(target.path)) is None:
        if set(os.listdir(target.path)) - _NOBODYS:
            raise SionError(
                f"{target.path} is no node's folder, and is not empty; give --data-dir a new one"
            )
        return
    if (chain_id := _chain_id_in(found)) not in (None, manifest.chain_id):
        raise SionError(
            f"{target.path} holds the chain {chain_id}, and the backup is of {manifest.chain_id}; "
            "give --data-dir that chain's folder, or a new one"
        )
    if found.solo != target.solo and (
        found.solo or found.chain.exists() or found.node.keys.exists()
    ):
        kinds = {True: "a solo devnet's", False: "a validator's or a follower's"}
        raise SionError(
            f"{target.path} is {kinds[found.solo]} folder, and the backup is {kinds[target.solo]}; "
            "give --data-dir a new one"
        )


def _chain_id_in(folder: DataFolder) -> str | None:
    """The log is asked first since it has checksums, and a damaged genesis has another id."""
    with closing(_whole_headers(folder)) as headers:
        if first := next(headers, None):
            return first.chain_id.hex()
    with suppress(StoreError):
        if genesis := read_genesis(folder.path):
            return genesis.chain_id.hex()
    return None


def _whole_headers(folder: DataFolder) -> Generator[Header, None, None]:
    """To the log's end or its first damage. Nothing is cut off."""
    if folder.log.exists():
        with suppress(StoreError), closing(AppendLog(folder.log)) as log:
            offset = FIRST_RECORD
            while record := log.check(offset):
                yield Header.decode(record[:HEADER_BYTES])
                offset += FRAME_BYTES + len(record)


def _what_is_lost(target: DataFolder, staged: DataFolder, chain: Chain) -> str | None:
    """Why a solo node's folder may have blocks that the backup lacks."""
    last = next(iter(deque(_whole_headers(target), maxlen=1)), None)
    height = max(last.height if last else 0, target.signed_height())
    if height > chain.head.height:
        return f"the chain in {target.path} has reached block {height}"
    if last and last != chain.history.header(last.height):
        return f"the chain in {target.path} has another block {last.height} than the backup"
    if not target.log.exists():
        unknown = target.state.exists() and not height
    else:
        unknown = target.log.stat().st_size > staged.log.stat().st_size
    return f"the damaged chain in {target.path} may have gone further" if unknown else None


@contextmanager
def _staging(target: DataFolder) -> Iterator[Path]:
    """Holds the node's lock, and gives an empty folder on its disk."""
    staging, is_new = target.path / _STAGING, not target.path.exists()
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(target.node.lock, wait=False))
        except InUse as error:
            raise InUse(f"{error}; stop that node first") from None
        try:
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir(mode=0o700)
            yield staging
        finally:
            shutil.rmtree(staging, ignore_errors=True)
            if set(os.listdir(target.path)) <= _NOBODYS:
                target.node.lock.unlink()  # or no new chain could be made here
                if is_new:
                    target.path.rmdir()


def _replace_chain(target: DataFolder, staged: DataFolder) -> Path | None:
    """Between the two moves there is no chain, and a node that starts then joins again."""
    finish_swap(target.node)  # or the next start would put that snapshot in place of this
    aside = _make_aside(target, GENESIS) if target.chain.exists() else None
    write_file(target.path / GENESIS, (staged.path / GENESIS).read_bytes())
    copy_evidence(staged, target)
    if aside:
        _move(target.chain, aside)
    _move(staged.chain, target.path)
    return aside


def _replace_solo(target: DataFolder, staged: DataFolder) -> Path | None:
    """After every step the folder opens to the old chain or the new, and never to an empty one.

    A log is enough for that, so it is swapped in one step while no checkpoint is beside it.
    """
    parts = (GENESIS, SEED, LOG)
    is_used = any((target.path / name).exists() for name in parts)
    aside = _make_aside(target, *parts) if is_used else None
    for name in ("state", "index", "trust", "signatures"):
        if aside and (target.path / name).exists():
            _move(target.path / name, aside)
    for name in (SEED, LOG, GENESIS, "index", "state"):
        if (staged.path / name).exists():
            _move(staged.path / name, target.path)
    return aside


def _make_aside(target: DataFolder, *linked: str) -> Path:
    stem = time.strftime("replaced-%Y%m%d-%H%M%S", time.gmtime())
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    aside = next(path for name in names if not (path := target.path / name).exists())
    make_private_folder(aside)
    for name in linked:
        with suppress(FileNotFoundError):
            os.link(target.path / name, aside / name)
    sync_folder(aside)
    return aside


def _move(path: Path, folder: Path) -> None:
    os.replace(path, folder / path.name)
    sync_folder(folder)
    sync_folder(path.parent)
