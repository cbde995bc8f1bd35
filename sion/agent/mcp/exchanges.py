"""The calls that a server is working on, for whose sake alone it may ask us anything."""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

# The protocol's code for a request that the client's user turned down.
REFUSED = -1
SAMPLES_MAX = 4
FORMS_MAX = 8

T = TypeVar("T")

_adopted: ContextVar["Exchange | None"] = ContextVar("exchange", default=None)


class Exchange:
    """One call, with all that the server asks in its course."""

    def __init__(self, *, may_ask: bool = True) -> None:
        self.notes: list[str] = []
        """For the model: what became of the server's requests."""
        self.samples_left = SAMPLES_MAX if may_ask else 0
        self.forms_left = FORMS_MAX if may_ask else 0
        self.clock = asyncio.timeout(None)
        self._pauses = 0
        self._seconds_left = 0.0

    def adopt(self) -> None:
        """Makes this the call that the current task, and any that it starts, works for."""
        _adopted.set(self)

    def pause(self) -> None:
        self._pauses += 1
        if (deadline := self.clock.when()) is not None and not self.clock.expired():
            self._seconds_left = deadline - asyncio.get_running_loop().time()
            self.clock.reschedule(None)

    def resume(self) -> None:
        self._pauses -= 1
        if not (self._pauses or self.clock.expired()):
            self.clock.reschedule(asyncio.get_running_loop().time() + self._seconds_left)


class Exchanges:
    def __init__(self) -> None:
        self.active: list[Exchange] = []
        self.errands: dict[asyncio.Task[Any], list[Exchange]] = {}

    @asynccontextmanager
    async def running(self, exchange: Exchange, seconds: float) -> AsyncIterator[None]:
        """Raises TimeoutError."""
        async with asyncio.timeout(seconds) as exchange.clock:
            self.active.append(exchange)
            try:
                yield
            finally:
                self.active.remove(exchange)
                for errand, served in self.errands.items():
                    if not (errand.cancelling() or any(each in self.active for each in served)):
                        errand.cancel()

    def served(self) -> list[Exchange]:
        """Whom a request is for. Over stdio the older era does not say, so it may be any call."""
        if (adopted := _adopted.get()) is None:
            return list(self.active)
        return [adopted] if adopted in self.active else []

    @contextmanager
    def clocks_stopped(self) -> Iterator[None]:
        """All of them, since a server that waits for a person may be doing nothing else."""
        paused = list(self.active)
        for exchange in paused:
            exchange.pause()
        try:
            yield
        finally:
            for exchange in paused:
                if exchange in self.active:
                    exchange.resume()

    async def errand(self, work: Coroutine[Any, Any, T], served: list[Exchange]) -> T | None:
        """None if those calls ended first.

        The host's code gets a plain task, since anyio would cancel its clean-up too.
        """
        task = asyncio.create_task(work)
        self.errands[task] = served
        task.add_done_callback(self.errands.pop)
        try:
            await asyncio.wait([task])
        finally:
            if not task.cancelling():
                task.cancel()
        return None if task.cancelled() else task.result()
