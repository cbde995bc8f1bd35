"""Which member of etcd to talk to, and finding another when it fails.

A put that was forwarded to a dead leader hangs for seconds, and sending it blindly to one member
after another would fill the log with copies. So after a failure every member is asked a cheap
question that only one with a working leader can answer, and the first to answer gets the calls.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

from sion.node.cluster.etcd_member import Failure, Gone, Late, Member, Refused
from sion.node.cluster.log import LogUnavailable

T = TypeVar("T")

_PROBE_KEY = b"sion/probe"
_PROBE_SECONDS = 4.0
# Short while an election may be on, and longer once the outage is clearly something else.
_PAUSE_SECONDS = 0.05
_PAUSE_SECONDS_MAX = 0.5
_ELECTION_SECONDS = 4.0
# One late write on a busy machine is not yet trouble.
_WRITE_GRACE_SECONDS = 1.0


@dataclass(eq=False)
class Outage:
    """What holds up one reader or one write, if anything does."""

    shown_from: float
    last: tuple[Member, Failure] | None = None


def pause_seconds(failure: Failure, failing_seconds: float) -> float:
    lasting = isinstance(failure, Refused) or failing_seconds > _ELECTION_SECONDS
    return _PAUSE_SECONDS_MAX if lasting else _PAUSE_SECONDS


class Failover:
    def __init__(self, members: list[Member], first: int) -> None:
        self._members = members
        self._current = members[first % len(members)]
        self._search: asyncio.Task[None] | None = None
        self._search_failures: dict[Member, Failure] = {}
        self._outages: list[Outage] = []

    @property
    def trouble(self) -> str | None:
        now = time.monotonic()
        shown = (each for each in self._outages if each.last and each.shown_from <= now)
        return next(map(self._explained, shown), None)

    @contextmanager
    def outage(self, grace_seconds: float = 0) -> Iterator[Outage]:
        outage = Outage(time.monotonic() + grace_seconds)
        self._outages.append(outage)
        try:
            yield outage
        finally:
            self._outages.remove(outage)
            if self._search and not self._outages:
                self._search.cancel()
                self._search = None

    async def member(self, outage: Outage, timeout: float | None = None) -> Member | None:
        """The one to call, or None if a search for one outlasts the timeout."""
        if search := self._search:
            # Whoever met the failure may be gone by now, and this caller is held up by it too.
            outage.last = outage.last or next(iter(self._search_failures.items()))
            await asyncio.wait([search], timeout=timeout)
            if not search.done():
                return None
        return self._current

    def failed(self, outage: Outage, member: Member, failure: Failure) -> None:
        outage.last = member, failure
        if member is self._current and not self._search:
            self._search_failures = {member: failure}
            self._search = asyncio.create_task(self._find(member))

    async def insist(
        self, call: Callable[[Member, float], Awaitable[T]], timeout: float, deadline: float
    ) -> T:
        """Repeats `call(member, timeout)` until it succeeds or the monotonic deadline passes."""
        with self.outage(_WRITE_GRACE_SECONDS) as outage:
            while member := await self.member(outage, max(0, deadline - time.monotonic())):
                try:
                    return await call(member, timeout)
                except Gone:
                    raise
                except Failure as failure:
                    self.failed(outage, member, failure)
                    if isinstance(failure, Late):
                        # A machine that is merely slow gets there in the end.
                        timeout *= 2
                    else:
                        pause = pause_seconds(failure, 0)
                        await asyncio.sleep(min(pause, deadline - time.monotonic()))
                if (left := deadline - time.monotonic()) <= 0:
                    break
                timeout = min(timeout, max(left, _PAUSE_SECONDS_MAX))
            raise LogUnavailable(self._explained(outage))

    async def close(self) -> None:
        search, self._search = self._search, None
        if search:
            search.cancel()
        await asyncio.gather(*(member.close() for member in self._members))
        if search:
            await asyncio.wait([search])

    async def _find(self, suspect: Member) -> None:
        probes = [asyncio.create_task(self._probe(each, each is suspect)) for each in self._members]
        try:
            done, _ = await asyncio.wait(probes, return_when=asyncio.FIRST_COMPLETED)
            self._current = done.pop().result()
        finally:
            if self._search is asyncio.current_task():
                self._search = None
            for probe in probes:
                probe.cancel()

    async def _probe(self, member: Member, suspect: bool) -> Member:
        """Returns once the member works, or is closed, which its next caller will hear."""
        started = time.monotonic()
        # It may answer questions and still fail at the real work, so the others start ahead.
        await asyncio.sleep(_PAUSE_SECONDS if suspect else 0)
        with suppress(LogUnavailable):
            while True:
                try:
                    await member.head(_PROBE_KEY, _PROBE_SECONDS)
                    break
                except Failure as failure:
                    self._search_failures[member] = failure
                    await asyncio.sleep(pause_seconds(failure, time.monotonic() - started))
        return member

    def _explained(self, outage: Outage) -> str:
        failures = dict([outage.last] if outage.last else [])
        if self._search or not failures:
            failures |= self._search_failures
        urls_by_cause: dict[str, list[str]] = {}
        for member, failure in failures.items():
            urls_by_cause.setdefault(str(failure), []).append(member.url)
        return " | ".join(
            f"etcd at {', '.join(sorted(urls))} {cause}" for cause, urls in urls_by_cause.items()
        )
