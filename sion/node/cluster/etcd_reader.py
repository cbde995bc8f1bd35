"""Following a log in etcd, across members and their failures."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from sion.node.cluster import etcd_values
from sion.node.cluster.etcd_failover import Failover, Outage, pause_seconds
from sion.node.cluster.etcd_member import Failure, Gone, Head, Late, Member, News, Refused
from sion.node.cluster.log import Compacted

# After this much silence the member must show that it still has a leader. etcd would answer a
# watch's progress request without one, and takes over 3 s to end the watch by itself.
_SILENCE_SECONDS = 0.4
# With the silence, about as long as the quickest election.
_TIMEOUT_SECONDS = 0.7
_TIMEOUT_SECONDS_MAX = 12.0
_PIECE_SECONDS = 1.0
# How many timeouts a watch may withhold an entry that exists. Catching up starts slowly.
_STALL_TIMEOUTS = 10


class Reader:
    def __init__(self, failover: Failover, outage: Outage, name: str, after: int) -> None:
        self._failover = failover
        self._outage = outage
        self._name = name
        self._key = etcd_values.log_key(name)
        # The log has nothing more up to this revision.
        self._after = after
        self._from_start = after == 0
        self._timeout = _TIMEOUT_SECONDS

    async def entries(self) -> AsyncGenerator[tuple[int, bytes], None]:
        while member := await self._failover.member(self._outage):
            try:
                async with aclosing(self._follow(member)) as entries:
                    async for entry in entries:
                        yield entry
            except Failure as failure:
                self._failover.failed(self._outage, member, failure)
                if isinstance(failure, Late):
                    self._timeout = min(2 * self._timeout, _TIMEOUT_SECONDS_MAX)
                else:
                    await asyncio.sleep(pause_seconds(failure, 0))

    async def _follow(self, member: Member) -> AsyncGenerator[tuple[int, bytes], None]:
        """Ends where a compaction cuts the watch short but took nothing of this log."""
        await self._head(member)
        with member.watch(self._key, self._after + 1) as stream:
            while not (news := await self._news(member, stream)).compacted:
                self._outage.last = None
                for position, value in news.puts:
                    if position > self._after:
                        entry = await self._entry(member, position, value)
                        self._after, self._from_start = position, False
                        self._timeout = _TIMEOUT_SECONDS
                        yield position, entry
        await self._pass_compaction(member, news.compacted)

    async def _news(self, member: Member, stream: Any) -> News:
        reading = asyncio.create_task(member.news(stream))
        tasks: list[asyncio.Task[Any]] = [reading]
        try:
            await asyncio.wait(tasks, timeout=_SILENCE_SECONDS)
            if not reading.done():
                tasks.append(asyncio.create_task(self._check_until_failure(member)))
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            if not reading.done():
                tasks[1].result()
            return reading.result()
        finally:
            for task in tasks:
                if not task.cancel() and not task.cancelled():
                    task.exception()

    async def _check_until_failure(self, member: Member) -> None:
        complete_at = time.monotonic()
        while True:
            if (await self._head(member)).key_revision <= self._after:
                complete_at, self._timeout = time.monotonic(), _TIMEOUT_SECONDS
            elif time.monotonic() - complete_at > _STALL_TIMEOUTS * self._timeout:
                raise Late("has new entries but does not send them")
            await asyncio.sleep(_SILENCE_SECONDS)

    async def _head(self, member: Member) -> Head:
        head = await member.head(self._key, self._timeout)
        if head.revision < self._after:
            raise Refused(
                f"is at revision {head.revision}, but the log was read up to {self._after}: "
                "it was wiped or restored, or is another etcd; bring back its data, or restart "
                "the chain with `sion node propose --restart`"
            )
        return head

    async def _entry(self, member: Member, position: int, value: bytes) -> bytes:
        decoded = etcd_values.decode(value)
        if isinstance(decoded, bytes):
            return decoded
        pieces = []
        for key, start, end in decoded.pieces(self._name):
            try:
                pieces.append(await member.get(key, position, self._timeout + _PIECE_SECONDS))
            except Gone:
                raise self._compacted() from None
            if len(pieces[-1]) != end - start:
                return b""
        return decoded.joined(pieces)

    async def _pass_compaction(self, member: Member, revision: int) -> None:
        """A compaction keeps the key as it then was, which tells whether it had unread entries."""
        try:
            newest = (await member.head(self._key, self._timeout, revision)).key_revision
        except Gone:
            # It was compacted again, and the next watch will say where.
            return
        # An absent key was deleted, perhaps after further entries, unless the log had not begun.
        if newest > self._after or not (newest or self._from_start):
            raise self._compacted()
        self._after = revision

    def _compacted(self) -> Compacted:
        return Compacted(
            f"etcd has compacted the log beyond position {self._after}; start from a newer snapshot"
        )
