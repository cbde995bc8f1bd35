"""The ordered log over etcd.

A log is the history of one key, and an entry's position is the revision that put it. History cannot
be rewritten through etcd's API, so no writer can make two readers see different entries.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass, field

from sion.errors import SionError
from sion.node.cluster.etcd_failover import Failover
from sion.node.cluster.etcd_member import Gone, Member
from sion.node.cluster.etcd_reader import Reader
from sion.node.cluster.etcd_settings import EtcdSettings, check_access, parse_urls
from sion.node.cluster.etcd_values import (
    PIECE_BYTES,
    WRITER_BYTES_MAX,
    Manifest,
    log_key,
    whole_value,
)
from sion.node.cluster.log import ENTRY_BYTES_MAX, LogUnavailable

__all__ = ["EtcdLog", "EtcdSettings", "parse_urls"]

PATIENCE_SECONDS = 8.0

# A first attempt, even with a whole piece, is over before the quickest election.
_ATTEMPT_SECONDS = 0.6
_ATTEMPT_SECONDS_PER_PIECE = 0.4
_TURNS_MAX = 3


@dataclass
class _Pieces:
    """A writer's keys for pieces, which serve one entry at a time."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    progressed_at: float = 0.0


class EtcdLog:
    """An `OrderedLog`. A write gives up after `patience_seconds` without progress."""

    def __init__(self, settings: EtcdSettings, patience_seconds: float = PATIENCE_SECONDS) -> None:
        urls = parse_urls(",".join(settings.urls))
        tls = check_access(settings, urls)
        self._failover = Failover([Member(url, settings, tls) for url in urls], settings.first)
        self._patience_seconds = patience_seconds
        self._pieces: defaultdict[tuple[str, str], _Pieces] = defaultdict(_Pieces)

    @property
    def trouble(self) -> str | None:
        return self._failover.trouble

    async def append(self, name: str, writer: str, entry: bytes) -> None:
        """The entry may be in the log more than once, and may be there although this raised."""
        if len(entry) > ENTRY_BYTES_MAX:
            raise SionError(f"an entry has {ENTRY_BYTES_MAX:,} bytes at most, not {len(entry):,}")
        if len(writer.encode()) > WRITER_BYTES_MAX:
            raise SionError(f"a writer's name has {WRITER_BYTES_MAX} bytes at most")
        if len(entry) <= PIECE_BYTES:
            await self._put(log_key(name), whole_value(entry), time.monotonic())
        else:
            await self._append_in_pieces(name, writer, entry)

    async def read(self, name: str, after: int) -> AsyncGenerator[tuple[int, bytes], None]:
        with self._failover.outage() as outage:
            async with aclosing(Reader(self._failover, outage, name, after).entries()) as entries:
                async for entry in entries:
                    yield entry

    async def compact(self, position: int) -> None:
        """Drops the history before `position` of every key in this etcd, not only of one log."""
        if position > 0:
            with suppress(Gone):
                await self._failover.insist(
                    lambda member, timeout: member.compact(position, timeout),
                    _ATTEMPT_SECONDS,
                    time.monotonic() + self._patience_seconds,
                )

    async def close(self) -> None:
        """Whatever is still appending or reading raises `LogUnavailable`."""
        await self._failover.close()

    async def _append_in_pieces(self, name: str, writer: str, entry: bytes) -> None:
        """Each put holds only while the turn is this entry's, so a late retry changes nothing."""
        started = time.monotonic()
        pieces = self._pieces[name, writer]
        manifest = Manifest.of(writer, entry)
        turn = manifest.turn_key(name), manifest.value()

        async def put(key: bytes, value: bytes, only_if: tuple[bytes, bytes] | None) -> bool:
            done = await self._put(key, value, max(started, pieces.progressed_at), only_if)
            pieces.progressed_at = time.monotonic()
            return done

        async with pieces.lock:
            for _ in range(_TURNS_MAX):
                await put(*turn, None)
                for key, start, end in manifest.pieces(name):
                    if not await put(key, entry[start:end], turn):
                        break
                else:
                    if await put(log_key(name), manifest.value(), turn):
                        return
        raise LogUnavailable(f"another process writes to etcd as {writer}; stop one of the two")

    async def _put(
        self, key: bytes, value: bytes, since: float, only_if: tuple[bytes, bytes] | None = None
    ) -> bool:
        return await self._failover.insist(
            lambda member, timeout: member.put(key, value, timeout, only_if),
            _ATTEMPT_SECONDS + _ATTEMPT_SECONDS_PER_PIECE * len(value) / PIECE_BYTES,
            since + self._patience_seconds,
        )
