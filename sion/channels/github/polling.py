"""Which repositories a poll reads, within the budget of requests."""

import asyncio
import heapq
from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from sion.channels import ChannelError, Reading, Take
from sion.channels.github import NAME, query
from sion.channels.github.api import Api
from sion.channels.github.cursors import Cursor, decoded, encoded
from sion.channels.github.events import Events
from sion.channels.github.pace import BLIND, HOUR, SPARE, GitHubError, Limited, Share
from sion.channels.github.reader import ISSUES, Reader

READERS_MAX = 50
RETRIERS_MAX = 10
QUERIES_MAX = 10
RETRY_SECONDS_MAX = 600

_RETRIES_AT_ONCE = 3
_GRAPHQL_SHARE = 0.9


class Watched:
    """What lasts from poll to poll."""

    def __init__(self, stored: Mapping[str, bytes]) -> None:
        self.cursors: dict[str, Cursor] = {}
        self.busy: set[str] = set()
        self.trouble: str | None = ""
        """The service's as it was last given. At first that is not known."""
        self.asked_at: dict[int, float] = {}
        """By batch of repositories."""
        self.no_graphql_until = 0.0
        self.untold: set[str] = set()
        """The watches about which their last query told nothing."""
        self.queries = asyncio.Semaphore(QUERIES_MAX)
        self.readers = asyncio.Semaphore(READERS_MAX)
        self.retriers = asyncio.Semaphore(RETRIERS_MAX)
        """Apart, so that repositories in trouble never hold the others' places."""
        self._unread = {key: value for key, value in stored.items() if key.startswith(f"{NAME}:")}
        self._refused: set[str] = set()

    def keep(self, watches: Collection[str]) -> dict[str, str | None]:
        """Forgets all other watches. Gives the troubles of those whose cursors are unusable."""
        troubles: dict[str, str | None] = {}
        for watch, stored in self._unread.items():
            try:
                self.cursors[watch] = decoded(stored, Cursor)
            except ChannelError as error:
                troubles[watch] = str(error)
        self._unread = {}
        self._refused = (self._refused | troubles.keys()) & set(watches)
        self.untold.intersection_update(watches)
        self.cursors = {watch: self.cursors[watch] for watch in watches if watch in self.cursors}
        return {watch: troubles[watch] for watch in self._refused if watch in troubles}

    def is_new(self, watch: str) -> bool:
        return not (watch in self.cursors or watch in self._refused or watch in self.busy)

    async def tell(self, take: Take, trouble: str | None) -> None:
        if trouble != self.trouble:
            await take(Reading(troubles={NAME: trouble}))
            self.trouble = trouble


class Poll:
    def __init__(
        self, api: Api, events: Events, watched: Watched, take: Take, every_seconds: float
    ) -> None:
        self._api = api
        self._pace = api.pace
        self._events = events
        self._watched = watched
        self._take = take
        self._every_seconds = every_seconds
        self._tasks = asyncio.TaskGroup()
        self._sweeps: set[str] = set()
        self._blind_reads_left = api.pace.limits.blind_reads_a_poll
        self._heads_left = api.pace.limits.heads_a_poll
        self._under_way: set[str] = set()
        self._seen: set[str] = set()
        self._ready: dict[str, tuple[Reading, Cursor]] = {}
        self._trouble: str | None = None

    async def run(self, watches: Collection[str]) -> None:
        if troubles := self._watched.keep(watches):
            await self._take(Reading(troubles=troubles))
        known = list(self._watched.cursors)
        self._sweeps = self._due_for_sweeps()
        await self._mark([watch for watch in watches if self._watched.is_new(watch)])
        try:
            async with self._tasks:
                await self._start_readings(known)
        except BaseExceptionGroup as group:
            raise group.exceptions[0] from None
        finally:
            self._watched.busy -= self._under_way
        await self._watched.tell(self._take, self._trouble)

    async def _mark(self, watches: list[str]) -> None:
        if not watches:
            return
        self._watched.busy.update(watches)
        try:
            try:
                await self._api.set_clock()
            except GitHubError as error:
                self._trouble = str(error)
                return
            start = int(self._pace.now())
            await self._take(Reading(cursors=dict.fromkeys(watches, encoded(Cursor(start)))))
            self._watched.cursors.update((watch, Cursor(start)) for watch in watches)
        finally:
            self._watched.busy.difference_update(watches)

    async def _start_readings(self, watches: list[str]) -> None:
        cursors, now, size = self._watched.cursors, self._pace.now(), query.REPOSITORIES_MAX
        # One in trouble is left out of the queries, which it could make fail for all the others.
        troubled = {watch for watch, cursor in cursors.items() if cursor.failures}
        for watch in troubled:
            if cursors[watch].retry_at <= now:
                self._start(watch, share=BLIND)
        batches = [watches[index : index + size] for index in range(0, len(watches), size)]
        points = sum(query.cost(len(batch)) for batch in batches)
        gap_seconds = HOUR * points / (self._pace.graphql.limit * _GRAPHQL_SHARE)
        queries, unasked = [], []
        for index, batch in enumerate(batches):
            sound = [watch for watch in batch if watch not in troubled]
            waited = abs(now - self._watched.asked_at.get(index, 0))
            if now < self._watched.no_graphql_until:
                unasked += sound
            elif sound and (gap_seconds <= self._every_seconds or waited >= gap_seconds):
                self._watched.asked_at[index] = now
                queries.append(self._tasks.create_task(self._ask(sound)))
                # The query may well be slow to fail again.
                unasked += self._watched.untold.intersection(sound)
        self._read_blindly(unasked)
        await asyncio.gather(*queries)
        for watch in self._sweeps:
            self._start(watch, share=SPARE)

    async def _ask(self, watches: list[str]) -> None:
        """Starts to read those that changed, and those of which that is not known."""
        told = {}
        try:
            async with self._watched.queries:
                told = await query.latest(self._api, watches)
        except GitHubError as error:
            if error.status in query.NOT_SERVED:
                self._watched.no_graphql_until = self._pace.now() + HOUR
        for watch, latest in told.items():
            if watch not in self._watched.busy and (cursor := self._watched.cursors.get(watch)):
                self._read_if_changed(watch, cursor, latest)
        untold = [watch for watch in watches if watch not in told]
        self._read_blindly([watch for watch in untold if watch not in self._watched.untold])
        self._watched.untold.difference_update(told)
        self._watched.untold.update(untold)

    def _read_if_changed(self, watch: str, cursor: Cursor, latest: query.Latest) -> None:
        failing, floor = latest.failing(), cursor.floor(ISSUES)
        if cursor.failing is None:
            # What may have failed before the watch began is left to a sweep.
            old = [pull for pull in failing if pull.updated_at.timestamp() < cursor.start]
            cursor.failing = tuple(pull.head_ref_oid for pull in old)
        cursor.failing = tuple(p.head_ref_oid for p in failing if p.head_ref_oid in cursor.failing)
        failed = [pull for pull in failing if pull.head_ref_oid not in cursor.failing]
        has_changed = any(each.updated_at.timestamp() >= floor for each in latest.updated())
        if failed or has_changed or cursor.unsettled:
            self._start(watch, failed)

    def _read_blindly(self, watches: list[str]) -> None:
        cursors, now = self._watched.cursors, self._pace.now()

        def lateness(watch: str) -> float:
            cursor = cursors[watch]
            pause = min((now - cursor.active) / 60, RETRY_SECONDS_MAX)
            return (now - cursor.mark(ISSUES).read) / max(pause, self._every_seconds, 1)

        idle = [watch for watch in watches if watch in cursors and watch not in self._watched.busy]
        for watch in heapq.nlargest(self._blind_reads_left, idle, key=lateness):
            self._blind_reads_left -= 1
            self._start(watch, share=BLIND)

    def _due_for_sweeps(self) -> set[str]:
        """Each after a tenth of the time for which it has been quiet, and the liveliest first."""
        now, lateness = self._pace.now(), {}
        for watch, cursor in self._watched.cursors.items():
            waited = now - max(cursor.swept, cursor.start)
            quiet = now - max(cursor.active, cursor.start)
            if not cursor.failures and waited >= min(quiet / 10, HOUR):
                lateness[watch] = waited / min(max((now - cursor.active) / 10, 30), HOUR)
        return set(heapq.nlargest(self._pace.limits.sweeps_a_poll, lateness, lateness.__getitem__))

    def _may_sweep_a_head(self) -> bool:
        self._heads_left -= 1
        return self._heads_left >= 0 and self._pace.has_room(SPARE)

    def _start(
        self, watch: str, failed: Sequence[query.Updated] = (), share: Share | None = None
    ) -> None:
        """With a share, it is read only if there is room in that when its turn comes."""
        if watch not in self._watched.busy and watch not in self._seen:
            self._watched.busy.add(watch)
            self._under_way.add(watch)
            self._seen.add(watch)
            self._tasks.create_task(self._read(watch, failed, share))

    async def _read(self, watch: str, failed: Sequence[query.Updated], share: Share | None) -> None:
        read = None
        if before := self._watched.cursors.get(watch):
            async with self._watched.retriers if before.failures else self._watched.readers:
                if share is None or self._pace.has_room(share):
                    read = await self._read_now(watch, before, failed)
                elif share is BLIND and (wait := self._pace.long_wait(self._pace.rest, 1, share)):
                    self._trouble = str(Limited(wait))
        # Its place is free by now, so that others are read while this is written.
        if read:
            if not self._ready:
                self._tasks.create_task(self._give_ready())
            self._ready[watch] = read
        else:
            self._finish(watch)

    async def _give_ready(self) -> None:
        """The readings that ended in one pass of the event loop, as one."""
        ready, self._ready = self._ready, {}
        kept = {watch: read for watch, read in ready.items() if watch in self._watched.cursors}
        if kept:
            await self._take(_joined([reading for reading, _ in kept.values()]))
        self._watched.cursors.update((watch, cursor) for watch, (_, cursor) in kept.items())
        for watch in ready:
            self._finish(watch)

    def _finish(self, watch: str) -> None:
        self._watched.busy.discard(watch)
        self._under_way.discard(watch)

    async def _read_now(
        self, watch: str, before: Cursor, failed: Sequence[query.Updated]
    ) -> tuple[Reading, Cursor] | None:
        reader = Reader(self._api, self._events, watch, before)
        cursor, events = reader.cursor, []
        if failed:
            cursor.failing = (*(before.failing or ()), *(pull.head_ref_oid for pull in failed))
        try:
            sweep = watch in self._sweeps and self._pace.has_room(SPARE)
            events = await reader.read(failed, self._may_sweep_a_head if sweep else None)
            cursor.failures, cursor.retry_at, trouble = 0, 0, cursor.checks_trouble
        except GitHubError as error:
            if isinstance(error, Limited) or error.status == 401 or not error.was_sent:
                self._trouble = str(error)
                return None
            cursor, trouble = replace(before, failures=before.failures + 1), str(error)
            if (excess := cursor.failures - _RETRIES_AT_ONCE) > 0:
                pause = min(30 << min(excess, 10), RETRY_SECONDS_MAX)
                cursor.retry_at = int(self._pace.now()) + pause
        troubles = {watch: trouble} if trouble or before.failures or before.checks_trouble else {}
        return Reading(events, {watch: encoded(cursor)}, troubles), cursor


def _joined(readings: Sequence[Reading]) -> Reading:
    return Reading(
        [event for each in readings for event in each.events],
        {watch: cursor for each in readings for watch, cursor in each.cursors.items()},
        {watch: trouble for each in readings for watch, trouble in each.troubles.items()},
    )
