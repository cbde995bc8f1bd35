"""Starting the jobs that fall due, side by side, whatever their source."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    ExitStack,
    asynccontextmanager,
    contextmanager,
)
from typing import Protocol

from sion.agent.asking import KillSwitch
from sion.profiles.runtimes import Runtimes
from sion.store.files import InUse, locked
from sion.work.delivery import Courier
from sion.work.schedules.results import Results
from sion.work.schedules.runs import Runs, cause_of
from sion.work.schedules.store import ScheduleStore, schedules_folder

POLL_SECONDS_DEFAULT = 60
JOBS_AT_ONCE_MAX = 16
"""Of each source."""


class Source(Protocol):
    async def due(self) -> list[str]:
        """The keys of the jobs to make now. One that is being made may be among them."""

    async def make(self, key: str) -> None:
        """It may be cancelled at any step. A job that stays due is made again at a later look."""


OpenSource = Callable[
    [Runtimes, Courier, Callable[[str], None], Callable[[], float]],
    AbstractAsyncContextManager[Source],
]
"""Takes the runtimes, the courier, what prints a line, and the clock."""


class Scheduler:
    def __init__(
        self,
        sources: Mapping[str, Source],
        switch: KillSwitch,
        say: Callable[[str], None],
        seconds_to_next: Callable[[], float],
        sleep: Callable[[float], Awaitable[None]],
    ) -> None:
        self._sources, self._switch, self._say = sources, switch, say
        self._seconds_to_next, self._sleep = seconds_to_next, sleep
        self._slots = {kind: asyncio.Semaphore(JOBS_AT_ONCE_MAX) for kind in sources}
        self._started: set[tuple[str, str]] = set()
        self._is_held = False

    async def run_once(self) -> None:
        async with asyncio.TaskGroup() as jobs:
            await self._start_due(jobs)

    async def run(self, poll_seconds: float) -> None:
        async with asyncio.TaskGroup() as jobs:
            while True:
                await self._start_due(jobs)
                soon = poll_seconds if self._is_held else self._seconds_to_next()
                await self._sleep(min(poll_seconds, soon))

    async def _start_due(self, jobs: asyncio.TaskGroup) -> None:
        was_held, self._is_held = self._is_held, self._switch.is_on
        if self._is_held:
            if not was_held:
                self._say("the kill switch holds every job; `sion agent kill-switch off` lifts it")
            return
        for kind, source in self._sources.items():
            # One that ends while its source is being asked may still be in the answer.
            passed_over = set(self._started)
            with self._contained(f"no {kind} can be read"):
                for key in await source.due():
                    if (kind, key) not in passed_over:
                        self._started.add((kind, key))
                        jobs.create_task(self._make(kind, key))

    async def _make(self, kind: str, key: str) -> None:
        try:
            async with self._slots[kind]:
                if not self._switch.is_on:
                    with self._contained(f"{kind} {key}"):
                        await self._sources[kind].make(key)
        finally:
            self._started.discard((kind, key))

    @contextmanager
    def _contained(self, subject: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a fault in one job must not end the others
            self._say(f"{subject}: {cause_of(error)}")


@contextmanager
def sole_store() -> Iterator[ScheduleStore]:
    """The store, for the one scheduler that may run. It blocks."""
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(schedules_folder() / "scheduler.lock", wait=False))
        except InUse as error:
            raise InUse(f"a scheduler is running already: {error}; stop that one first") from None
        yield stack.enter_context(ScheduleStore())


@asynccontextmanager
async def open_scheduler(
    store: ScheduleStore,
    runtimes: Runtimes,
    others: Mapping[str, OpenSource],
    say: Callable[[str], None],
    clock: Callable[[], float] = time.time,
    sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
) -> AsyncIterator[Scheduler]:
    """`others` are the sources besides schedules, each under what its jobs are called."""
    async with Courier(clock=clock, sleep=sleep) as courier, AsyncExitStack() as stack:
        results = Results(store, courier, say, clock)
        runs = Runs(store, runtimes, results, say, clock)
        sources: dict[str, Source] = {"schedule": runs, "result": results}
        for kind, open_source in others.items():
            opened = open_source(runtimes, courier, say, clock)
            sources[kind] = await stack.enter_async_context(opened)
        switch = runtimes.shared.switch
        yield Scheduler(sources, switch, say, lambda: max(0, runs.next_seconds - clock()), sleep)
