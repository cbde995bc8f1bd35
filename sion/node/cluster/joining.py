"""Replacing a node's chain with a certified snapshot. Only what it has itself is trusted."""

import asyncio
import itertools
import shutil
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from sion import api
from sion.cancelling import to_the_end
from sion.crypto.verifier import BatchVerifier
from sion.errors import SionError
from sion.ledger.genesis import Genesis
from sion.ledger.headers import HEADER_BYTES, BadProof, Certificate, Header
from sion.ledger.history import NO_ENTRIES
from sion.ledger.proofs import is_in_history
from sion.ledger.snapshot_import import SnapshotImport
from sion.ledger.snapshots import SNAPSHOT_VERSION, Blocks, Manifest, StatePart
from sion.node.cluster.folder import NodeFolder
from sion.node.cluster.seals import Seal, Seals
from sion.node.cluster.sources import ANSWER_BYTES_MAX, Source, SourceError
from sion.node.logs import note
from sion.store.files import StoreError, make_private_folder, sync_folder
from sion.store.log import FIRST_RECORD, FRAME_BYTES

PATIENCE_SECONDS = 120
BYTES_PER_SECOND_MIN = 50_000
"""What a source brings earns it more time at this rate, so a trickle cannot hold a node up."""
SMALL_PAGE_BYTES_MAX = 4 << 20
LARGE_PAGE_BYTES_MAX = 64 << 20
RETRY_SECONDS = 0.5

_SCRATCH = "chain.joining"
"""Whatever has this name may be deleted."""
_READY = "chain.joined-"
"""With the height. Once a whole chain has this name, the swap will be finished."""
_GENESIS_LOG_BYTES = FIRST_RECORD + FRAME_BYTES + HEADER_BYTES + len(NO_ENTRIES)
_BYTES_MAX: dict[type, int] = {
    Manifest: SMALL_PAGE_BYTES_MAX,
    api.EpochsPage: LARGE_PAGE_BYTES_MAX,
    StatePart: LARGE_PAGE_BYTES_MAX,
    bytes: SMALL_PAGE_BYTES_MAX,
}

T = TypeVar("T")


class Forked(SionError):
    """The certified chain does not contain a header that this node holds for final."""


async def join(
    source: Source, genesis: Genesis, folder: NodeFolder, verifier: BatchVerifier, above: Header
) -> Header:
    """Puts a snapshot that contains `above` in place of `folder.chain`, which must be closed.

    A source that fails or lies raises SourceError or BadProof, and the old chain stays. If it is
    cancelled, the folder has one chain or the other.
    """
    joiner = _Joiner(source, genesis, folder, verifier)
    try:
        try:
            return await joiner.run(above)
        finally:
            await to_the_end(joiner.close())
    except OSError as error:
        raise StoreError(f"cannot keep a snapshot in {folder.path}: {error.strerror}") from error


def finish_swap(folder: NodeFolder) -> None:
    """Completes or clears away what a `join` left when it crashed. Call it before any other use."""
    scratch = folder.path / _SCRATCH
    _delete(scratch)
    for ready in folder.path.glob(f"{_READY}*"):
        log = folder.chain / "blocks.log"
        if log.exists() and log.stat().st_size > _GENESIS_LOG_BYTES:
            aside = _unused(folder.path, f"chain.before-{ready.name.removeprefix(_READY)}")
            _rename(folder.chain, aside)
            note(
                "chain.kept",
                f"the chain from before the snapshot is kept in {aside}, and can be deleted",
                path=str(aside),
            )
        elif folder.chain.exists():
            _rename(folder.chain, scratch)
        _rename(ready, folder.chain)
        _delete(scratch)


class _Joiner:
    def __init__(
        self, source: Source, genesis: Genesis, folder: NodeFolder, verifier: BatchVerifier
    ) -> None:
        self._source, self._genesis, self._folder = source, genesis, folder
        self._verifier, self._chain_id = verifier, genesis.chain_id
        self._scratch = folder.path / _SCRATCH
        self._seals = Seals(self._scratch)
        self._validators = genesis.first_validators
        self._signers: set[bytes] = set()
        """The digest of each set of validators whose certificate has been checked."""
        self._epoch_ends: dict[int, Header] = {}
        self._import: SnapshotImport | None = None
        self._seconds_left: float = PATIENCE_SECONDS
        # One thread, so that clearing up comes after any step that a cancellation left running.
        self._thread = ThreadPoolExecutor(1, "sion-join")
        self._stop = threading.Event()

    async def run(self, above: Header) -> Header:
        await self._do(finish_swap, self._folder)
        manifest = await self._get("/v1/snapshot", Manifest, {"above": above.height})
        if manifest.version != SNAPSHOT_VERSION:
            raise SourceError(
                f"{self._source.url} has snapshots of version {manifest.version}, and this sion "
                f"reads version {SNAPSHOT_VERSION}; upgrade the older of the two"
            )
        header = manifest.header
        await self._do(make_private_folder, self._scratch)
        certificate = await self._certify(manifest)
        _check_contains(manifest, above, self._signers)
        await self._download(header)
        proof = None if certificate.signatures else manifest.certificate
        await self._do(self._swap, Seal(certificate, proof=proof))
        return header

    async def close(self) -> None:
        self._stop.set()
        try:
            await self._do(self._close_import)
        finally:
            await self._do(_delete, self._scratch)
            self._thread.shutdown(wait=False)

    async def _certify(self, manifest: Manifest) -> Certificate:
        """Returns the snapshot's own certificate, which may have no signatures."""
        header, certificate = manifest.header, manifest.certificate
        certified = certificate.header
        await self._hand_over(certified.epoch, header)
        await self._do(certificate.check, self._chain_id, self._validators, self._verifier)
        self._signers.add(self._validators.digest)
        if not is_in_history(header, certified, manifest.proof):
            raise BadProof(f"the snapshot's header {header.height} is not in the certified history")
        if header == certified and header.next_validators != self._validators.digest:
            await self._hand_over(header.epoch + 1, header)
        if self._epoch_ends.get(header.height, header) != header:
            raise BadProof(f"header {header.height} is not the one that ended its epoch")
        if header.height in self._epoch_ends:
            return (await self._do(self._seals.handover, header.epoch)).certificate
        return certificate if header == certified else Certificate(header, {})

    async def _hand_over(self, epoch: int, snapshot: Header) -> None:
        """Follows the validators to this epoch."""
        while (own := self._validators.epoch) < epoch:
            page = await self._get("/v1/epochs", api.EpochsPage, {"epoch": own})
            if not page.handovers:
                raise BadProof(f"the handover that ends epoch {own} is missing")
            for view in page.handovers[: epoch - own]:
                await self._do(self._take_handover, view, snapshot)
                self._earn(sum(map(len, view.signatures.values())))

    def _take_handover(self, view: api.HandoverView, snapshot: Header) -> None:
        handover = view.read()
        handover.check(self._chain_id, self._validators, self._verifier)
        self._signers.add(self._validators.digest)
        self._validators, ending = handover.successors, handover.certificate.header
        if ending.height <= snapshot.height:
            self._epoch_ends[ending.height] = ending
            self._seals.save_handover(handover)

    async def _download(self, header: Header) -> None:
        """The state comes first, since the source keeps that only for a while."""
        taking, path = await self._do(self._open_import, header), f"/v1/snapshot/{header.height}"
        numbers = itertools.count()
        while taking.lacks_state:
            part = await self._get(f"{path}/state", StatePart, {"part": next(numbers)})
            await self._do(taking.add_state, part)
            self._earn(sum(map(len, part.pages)))
        while taking.lacks_headers:
            headers = await self._get(f"{path}/headers", bytes, {"from": taking.next_header})
            await self._do(taking.add_headers, headers)
            self._earn(len(headers))
        while taking.lacks_old_blocks:
            await self._do(taking.add_old_blocks)
        while taking.lacks_blocks:
            page = await self._get(f"{path}/blocks", Blocks, {"from": taking.next_block})
            await self._do(taking.add_blocks, page.bodies)
            self._earn(sum(HEADER_BYTES + len(each) for each in page.bodies))

    def _open_import(self, header: Header) -> SnapshotImport:
        self._import = SnapshotImport(
            self._scratch, self._genesis, header, self._epoch_ends, self._stop
        )
        return self._import

    def _close_import(self) -> None:
        taking, self._import = self._import, None
        if taking:
            taking.close()

    def _swap(self, seal: Seal) -> None:
        self._close_import()
        sync_folder(self._scratch / "state")
        self._seals.save(seal)
        _rename(self._scratch, self._folder.path / f"{_READY}{seal.certificate.header.height}")
        finish_swap(self._folder)

    async def _get(self, path: str, kind: type[T], query: dict[str, int]) -> T:
        """Waits for a source that is busy."""
        started, bytes_max = time.monotonic(), _BYTES_MAX.get(kind, ANSWER_BYTES_MAX)
        try:
            while (seconds := self._seconds_left - (time.monotonic() - started)) > 0:
                try:
                    return await self._source.get(
                        path, kind, query, seconds=seconds, bytes_max=bytes_max
                    )
                except SourceError as error:
                    if error.status != 429:
                        raise
                await asyncio.sleep(RETRY_SECONDS)
        finally:
            self._seconds_left -= time.monotonic() - started
        raise SourceError(f"{self._source.url} is too busy or too slow to give a snapshot")

    def _earn(self, checked_bytes: int) -> None:
        earned = self._seconds_left + checked_bytes / BYTES_PER_SECOND_MIN
        self._seconds_left = min(earned, PATIENCE_SECONDS)

    async def _do(self, step: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, step, *arguments)


def _check_contains(manifest: Manifest, above: Header, signers: set[bytes]) -> None:
    header, known = manifest.header, manifest.known
    is_earlier = above.height == known.height < header.height
    if not (is_earlier and is_in_history(known, header, manifest.known_proof)):
        raise BadProof(
            f"the snapshot of block {header.height} does not follow block {above.height}"
        )
    if above.next_validators not in signers:  # or retired keys could certify whatever they like
        raise BadProof(
            f"the snapshot does not come from the validators who follow block {above.height}"
        )
    if known != above:
        raise Forked(
            f"the certified chain has the header {known.digest.hex()} at height {above.height}, "
            f"and this node has {above.digest.hex()}; its own chain is untouched"
        )


def _unused(folder: Path, name: str) -> Path:
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(folder / each for each in names if not (folder / each).exists())


def _rename(old: Path, new: Path) -> None:
    old.rename(new)
    sync_folder(new.parent)


def _delete(path: Path) -> None:
    if path.exists():
        shutil.rmtree(path)
