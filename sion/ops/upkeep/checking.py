"""Recomputing all that a folder stores, on a copy, so that its node can go on."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from sion.errors import SionError
from sion.ledger.genesis import Genesis
from sion.ledger.headers import Header
from sion.ledger.storage import Storage
from sion.ledger.transactions import ChainDomains
from sion.node.cluster.guard import last_signed
from sion.node.cluster.identity import identities
from sion.ops.upkeep.blocks import check_blocks
from sion.ops.upkeep.copying import bytes_to_copy, copy_chain
from sion.ops.upkeep.damage import found_in, with_way_out
from sion.ops.upkeep.folders import DataFolder, existing_folder, is_backup
from sion.ops.upkeep.manifest import read_manifest, unpack
from sion.ops.upkeep.opening import check_signers, open_chain, vetted_genesis
from sion.ops.upkeep.pages import check_pages
from sion.ops.upkeep.room import room_for

# /tmp is often in memory.
_ON_DISK = "/var/tmp"


@dataclass(frozen=True)
class Checked:
    chain_id: str
    height: int
    header: str
    blocks: int
    first_height: int
    """The blocks before it came from a snapshot, as headers alone."""
    blocks_run: int
    transactions: int
    certificates: int
    objects: int
    state_root: str
    supply: int


def check(path: Path, *, replay: bool = False) -> Checked:
    """`path` is a node's folder or a backup. Raises the first damage, with the way out."""
    if is_backup(path):
        with with_way_out(None):
            manifest = read_manifest(path)
            with _scratch(manifest.size) as scratch:
                copy = unpack(path, manifest, scratch)
                with found_in(path, scratch):
                    head, checked = _check_copy(copy, replay)
            manifest.check_head(head, path)
        return checked
    folder = existing_folder(path)
    with with_way_out(folder), _scratch(bytes_to_copy(folder)) as scratch:
        copy_chain(folder, scratch)
        with found_in(path, scratch):
            _, checked = _check_copy(DataFolder(scratch, folder.solo), replay)
    if not folder.solo:
        # No backup has these, and their errors name their own ways out.
        last_signed(folder.node)
        identities(folder.node)
    return checked


def _check_copy(copy: DataFolder, replay: bool) -> tuple[Header, Checked]:
    genesis = vetted_genesis(copy)
    with found_in(copy.path, derived=True):
        storage = Storage(copy.chain, ChainDomains(genesis.chain_id))
    with closing(storage):
        first_height, checkpoint = storage.history.first_height, storage.checkpoint
        if replay and first_height:
            raise SionError(
                f"this chain joined from a snapshot, and has no transactions before block "
                f"{first_height}; leave out --replay, or use it on a node that has them all"
            )
        if checkpoint:
            check_pages(copy, storage, checkpoint, genesis)
        transactions = check_blocks(copy, storage, genesis)
    # Each block after the checkpoint is held to the same supply as it runs.
    with open_chain(copy, genesis) as chain, chain.reading() as (state, head):
        objects = state.size - 1  # slot 0 holds none
    certificates = check_signers(copy, genesis, head)
    if replay and checkpoint:
        _replay(copy, genesis)
    return head, Checked(
        chain_id=head.chain_id.hex(),
        height=head.height,
        header=head.digest.hex(),
        blocks=head.height + 1,
        first_height=first_height,
        blocks_run=head.height - (checkpoint.header.height if checkpoint and not replay else -1),
        transactions=transactions,
        certificates=certificates,
        objects=objects,
        state_root=head.state_root.hex(),
        supply=genesis.supply,
    )


def _replay(copy: DataFolder, genesis: Genesis) -> None:
    shutil.rmtree(copy.state)
    shutil.rmtree(copy.index)
    open_chain(copy, genesis).close(checkpoint=False)


@contextmanager
def _scratch(size: int) -> Iterator[Path]:
    on_disk = not os.environ.get("TMPDIR") and os.access(_ON_DISK, os.W_OK)
    with tempfile.TemporaryDirectory(
        prefix="sion-check-", dir=_ON_DISK if on_disk else None
    ) as name:
        path = Path(name)
        with room_for(size, path.parent, "set TMPDIR to a folder that has"):
            yield path
