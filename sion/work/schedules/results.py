"""Delivering each schedule's results in order, and again after a failure."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Callable

from sion.work.delivery import Courier, Delivery, DeliveryFailed, shown_target
from sion.work.schedules.store import ScheduleStore

RETRY_SECONDS_FIRST = 60
RETRY_SECONDS_MAX = 3600


class Results:
    """A source of jobs, whose keys are schedules' names."""

    def __init__(
        self,
        store: ScheduleStore,
        courier: Courier,
        say: Callable[[str], None],
        clock: Callable[[], float],
    ) -> None:
        self._store, self._courier, self._say, self._clock = store, courier, say, clock
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def due(self) -> list[str]:
        return [
            each.name
            for each in await asyncio.to_thread(self._store.all)
            if each.backlog.size and each.backlog.retry_seconds <= self._clock()
        ]

    async def make(self, key: str) -> None:
        async with self._turns[key]:
            while await self._deliver_oldest(key):
                pass

    async def _deliver_oldest(self, name: str) -> bool:
        if not (begun := await asyncio.to_thread(self._store.begin_delivery, name, self._clock())):
            return False
        schedule, result = begun
        assert schedule.target
        delivery = Delivery(result.at_seconds, name, schedule.profile, result.said, result.session)
        earlier_tries = schedule.backlog.tries - 1
        try:
            await self._courier.deliver(schedule.target, delivery, again=earlier_tries > 0)
        except DeliveryFailed as error:
            wait = min(RETRY_SECONDS_FIRST << earlier_tries, RETRY_SECONDS_MAX)
            wait = max(wait, math.ceil(error.wait_seconds))
            await asyncio.to_thread(
                self._store.postpone, schedule, str(error), self._clock() + wait
            )
            self._say(f"{name}: {error}; its result is kept, and tried again in {wait} seconds")
            return False
        await asyncio.to_thread(self._store.delivered, schedule)
        self._say(f"{name}: delivered to {shown_target(schedule.target)}")
        return True
