"""The running provider: it takes deals in and does its duties, and outlasts a node that is down."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from sion import api
from sion.client import NodeUnreachable, WrongChain
from sion.errors import SionError
from sion.storage.desk import Desk
from sion.storage.duties import Duties
from sion.storage.feeds import open_feeds
from sion.storage.intake import Intake
from sion.storage.limits import Limits
from sion.store.files import locked

TICK_SECONDS_MAX = 1.0
"""How often it asks the time. No event says that a deal has ended."""
TICK_SECONDS_MIN = 0.05
FINISH_SECONDS = 10


class Provider:
    def __init__(self, desk: Desk, status: api.NodeStatus, duties: Duties, intake: Intake) -> None:
        self._desk, self._status, self._duties, self._intake = desk, status, duties, intake
        self._tick_seconds = min(max(status.pulse_ms / 1000, TICK_SECONDS_MIN), TICK_SECONDS_MAX)
        self._trouble: dict[Duties | Intake, str] = {}

    async def run(self, until: int | None = None) -> None:
        """Until it is cancelled, or has done what is due in the Pulse `until`."""
        parts = self._duties, self._intake
        listeners = [asyncio.create_task(part.feed.listen()) for part in parts]
        workers = [asyncio.create_task(self._work(part, until)) for part in parts]
        try:
            await asyncio.gather(*workers)
            with suppress(TimeoutError):
                async with asyncio.timeout(FINISH_SECONDS):
                    while self._intake.busy:
                        await self._wait(self._intake)
                        await self._step(self._intake)
        finally:
            for task in (*listeners, *workers):
                task.cancel()
            await asyncio.gather(*listeners, *workers, return_exceptions=True)
            await self._intake.close()

    async def _work(self, part: Duties | Intake, until: int | None) -> None:
        while True:
            now = await self._step(part)
            if until is not None and now is not None and now >= until:
                return
            await self._wait(part)

    async def _step(self, part: Duties | Intake) -> int | None:
        """The Pulse that it began in, if the node said."""
        now = None
        try:
            status = await self._desk.client.status()
            if status.chain != self._status.chain:
                raise WrongChain(
                    f"the node at {self._desk.client.url} now serves another chain; "
                    "the data is untouched, so start the provider again with the right node"
                )
            now = status.pulse
            await part.step(now)
        except WrongChain:
            raise
        except (SionError, OSError) as error:
            lost = isinstance(error, NodeUnreachable) and not error.status
            trouble = f"cannot reach the node at {self._desk.client.url}" if lost else str(error)
            if trouble not in self._trouble.values():
                self._desk.warn(f"{trouble}; trying again")
            self._trouble[part] = trouble
        else:
            if self._trouble.pop(part, None) and not self._trouble:
                self._desk.say(f"working again at Pulse {now}")
        return now

    async def _wait(self, part: Duties | Intake) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._tick_seconds):
                await part.feed.news.wait()
        part.feed.news.clear()


@asynccontextmanager
async def open_provider(desk: Desk, limits: Limits) -> AsyncIterator[Provider]:
    """Raises InUse if this account's provider is running already."""
    folder = desk.shelf.folder
    with locked(folder / "serve.lock", wait=False), open_feeds(folder / "feeds") as records:
        duties = Duties(desk, records)
        intake = Intake(desk, records, limits, duties.active)
        yield Provider(desk, await desk.client.status(), duties, intake)
