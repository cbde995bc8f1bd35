"""Projects' check-ins, as a source of jobs for the scheduler."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Self

from sion.agent import Audience, Event
from sion.agent.events import Noticed
from sion.errors import SionError
from sion.profiles.runtimes import Runtimes
from sion.text import clipped
from sion.work.delivery import Courier, DeliveryFailed
from sion.work.projects import sessions
from sion.work.projects.accounts import Account, open_store
from sion.work.projects.payments import look_up_doubts
from sion.work.projects.project import LINE_LENGTH_MAX, Entry, Report
from sion.work.projects.reports import Reporter
from sion.work.projects.store import Book, ProjectStore, has_projects


class CheckIns:
    """Its keys are `PROFILE/NAME`."""

    def __init__(
        self,
        runtimes: Runtimes,
        courier: Courier,
        say: Callable[[str], None],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._runtimes, self._courier, self._say, self._clock = runtimes, courier, say, clock
        self._stack = AsyncExitStack()
        self._opening = asyncio.Lock()
        self._store: ProjectStore | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def due(self) -> list[str]:
        if not await asyncio.to_thread(has_projects):
            return []
        projects = await asyncio.to_thread((await self._opened()).all)
        return [project.key for project in projects if project.is_due(self._clock())]

    async def make(self, key: str) -> None:
        def show(report: Report) -> None:
            for line in report.delivery.said.split("\n"):
                self._say(f"{key}: {line}")

        account = Account(key, await self._opened(), self._runtimes.shared.store, self._clock)
        await look_up_doubts(account, self._runtimes)
        session = await self._work(account) if await account.change(self._claim_work) else None
        try:
            await Reporter(account, self._courier, show).report(session, only_if_due=True)
        except DeliveryFailed as error:
            self._say(f"{key}: its report waits for the next check-in: {error}")

    async def _opened(self) -> ProjectStore:
        async with self._opening:
            self._store = self._store or await self._stack.enter_async_context(open_store())
            return self._store

    def _claim_work(self, book: Book) -> bool:
        """Stored before the work begins, so a check-in that is made again only reports."""
        project, now = book.project, self._clock()
        if not (project.works_at_check_in and project.is_due(now)) or project.why_closed(now):
            return False
        last, project.worked_for_seconds = project.worked_for_seconds, project.next_seconds
        return last != project.next_seconds

    async def _work(self, account: Account) -> str | None:
        """The session, if it ran to an ending. A failure is for the report to tell."""

        def on_event(event: Event) -> None:
            if isinstance(event, Noticed):
                self._say(f"{account.key}: {event.text}")

        try:
            async with sessions.begin(account, self._runtimes, Audience(on_event)) as (held, task):
                return (await held.run(task)).id
        except SionError as error:
            what = clipped(f"could not work: {error}", LINE_LENGTH_MAX)
            entry = Entry(self._clock(), "state", what, "scheduler")
            await account.change(lambda book: book.add(entry))
            return None
