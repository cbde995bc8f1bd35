"""The few exports of its state that a node keeps for others to download."""

import asyncio
import os
import shutil
import tempfile
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

from sion.cancelling import to_the_end
from sion.errors import SionError
from sion.ledger.headers import Header
from sion.ledger.snapshots import export_state
from sion.ledger.storage import read_checkpoint
from sion.node.base import Node
from sion.node.logs import note, warn
from sion.node.sequencer import Busy, Unavailable

EXPORTS_MAX = 2
FRESH_SECONDS = 300
"""An export is offered for this long, and after that only if there is no newer block."""
IDLE_SECONDS = 600
"""One that nobody asks for is deleted."""
IN_USE_SECONDS = 120
"""One that was asked for this lately does not make way for a new one,"""
PROTECTED_SECONDS = 6 * 3600
"""unless it is this old."""
REST_SECONDS = 2
REST_FACTOR = 10
"""Between two exports the node rests this many times as long as the first took."""
WAIT_SECONDS = 20
CHECKPOINT_SECONDS = 15
SPARE_DISK_BYTES = 256 << 20

_POLL_SECONDS = 0.02


class Export:
    """Its file has no name, so not even a crash leaves it behind."""

    header: Header

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._lock = threading.Lock()
        self._offsets = [0]
        self.made = self.asked = time.monotonic()

    def add(self, part: bytes) -> None:
        self._file.write(part)
        self._file.flush()
        self._offsets.append(self._offsets[-1] + len(part))

    def part(self, number: int) -> bytes | None:
        with self._lock:
            if self._file.closed or number + 1 >= len(self._offsets):
                return None
            start, end = self._offsets[number : number + 2]
            return os.pread(self._file.fileno(), end - start, start)

    def close(self) -> None:
        with self._lock, suppress(OSError):
            self._file.close()


class Exports:
    """However many ask, it makes one at a time, and spends a bounded share of its time on that."""

    def __init__(self, node: Node, folder: Path) -> None:
        self._node, self._folder = node, folder
        self._kept: list[Export] = []
        self._making: asyncio.Task[str | None] | None = None
        self._rested_at = 0.0
        self._stop = threading.Event()

    def at(self, height: int) -> Export | None:
        export = next((each for each in self._kept if each.header.height == height), None)
        if export:
            export.asked = time.monotonic()
        return export

    async def above(self, height: int) -> Export:
        """A recent one. The node must have a later block than this."""
        if not self._making and self._wants_new(height) and self._can_make_new():
            self._making = asyncio.create_task(self._make())
        if making := self._making:
            await asyncio.wait([making], timeout=WAIT_SECONDS)
        if self._kept and self._kept[-1].header.height > height:
            self._kept[-1].asked = time.monotonic()
            return self._kept[-1]
        if making and making.done() and (failure := making.result()):
            raise Unavailable(failure)
        # Blocks will do instead, and the caller may be the validator that a quorum is waiting for.
        if trouble := self._node.trouble():
            raise Unavailable(f"the node has no snapshot above block {height}: {trouble}")
        raise Busy(f"the node has no snapshot above block {height} yet; ask again")

    async def sweep(self) -> None:
        """Runs until it is cancelled, and then deletes them all."""
        self._stop.clear()
        try:
            while True:
                await asyncio.sleep(IDLE_SECONDS / 10)
                idle_since = time.monotonic() - IDLE_SECONDS
                await self._delete([each for each in self._kept if each.asked < idle_since])
        finally:
            self._stop.set()
            if self._making:
                await to_the_end(self._making)
            await self._delete(self._kept)

    def _wants_new(self, height: int) -> bool:
        if not self._kept:
            return True
        newest = self._kept[-1]
        stale = newest.header.height <= height or time.monotonic() - newest.made > FRESH_SECONDS
        return stale and newest.header.height < self._node.certificate.header.height

    def _can_make_new(self) -> bool:
        has_room = len(self._kept) < EXPORTS_MAX or bool(self._unneeded())
        return has_room and time.monotonic() >= self._rested_at

    def _unneeded(self) -> list[Export]:
        now = time.monotonic()
        return [
            each
            for each in self._kept
            if now - each.asked >= IN_USE_SECONDS or now - each.made > PROTECTED_SECONDS
        ]

    async def _delete(self, exports: list[Export]) -> None:
        self._kept = [each for each in self._kept if each not in exports]
        for export in exports:
            await to_the_end(asyncio.to_thread(export.close))

    async def _make(self) -> str | None:
        """Returns what went wrong, if anything did."""
        started = time.monotonic()
        try:
            await self._delete(self._unneeded())
            await asyncio.to_thread(self._wait_for_checkpoint)
            started = time.monotonic()
            export = await asyncio.to_thread(self._export)
        except (SionError, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            warn("snapshot.failed", failure := f"the node cannot make a snapshot: {cause}")
            return failure
        else:
            height = export.header.height
            if self.at(height):
                await self._delete([export])
            else:
                self._kept.append(export)
                note("snapshot.made", f"made a snapshot of block {height}", height=height)
            return None
        finally:
            now = time.monotonic()
            self._rested_at = now + max(REST_SECONDS, REST_FACTOR * (now - started))
            self._making = None

    def _export(self) -> Export:
        records = self._node.chain.history.records
        if shutil.disk_usage(self._folder).free < records.used_bytes + SPARE_DISK_BYTES:
            raise Unavailable("its disk is too full")
        export = Export(self._folder)
        try:
            with closing(export_state(records)) as parts:
                for export.header, part in parts:
                    if self._stop.is_set():
                        raise Unavailable("it is stopping")
                    export.add(part)
        except BaseException:
            export.close()
            raise
        return export

    def _wait_for_checkpoint(self) -> None:
        """For one of the newest final block. If that is slow to come, an older one has to do."""
        chain, height = self._node.chain, self._node.certificate.header.height
        deadline = time.monotonic() + CHECKPOINT_SECONDS
        while time.monotonic() < deadline and not self._stop.is_set():
            checkpoint = chain.history.records.read(read_checkpoint)
            if checkpoint and checkpoint.header.height >= height:
                return
            if chain.head.height > self._node.certificate.header.height and self._node.trouble():
                return  # one at that block would wait for a certificate
            chain.request_checkpoint()
            self._stop.wait(_POLL_SECONDS)
