"""Sending one message's events and its answer to the gateway, until it has them."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from typing import Any

from sion.server.gateway import protocol as p
from sion.server.gateway.link import Link
from sion.server.messages import MessageAnswer
from sion.server.refusals import Refused

HEARTBEAT_SECONDS: float = 30
PATIENCE_SECONDS = 600
RETRY_SECONDS_MAX = 10
EVENTS_MAX = 1000
"""In one report."""

Sleep = Callable[[float], Awaitable[None]]


def pauses() -> Iterator[float]:
    seconds = 0.25
    while True:
        yield seconds
        seconds = min(2 * seconds, RETRY_SECONDS_MAX)


def is_passing(refused: Refused) -> bool:
    return refused.status in (408, 429) or refused.status >= 500


class Reporter:
    def __init__(self, link: Link, number: int, sleep: Sleep) -> None:
        self._link, self._number, self._sleep = link, number, sleep
        self._attempt = secrets.token_hex(8)
        self._events: list[Any] = []
        self._ending: MessageAnswer | p.Failure | None = None
        self._changed = asyncio.Event()

    def emit(self, data: object, name: str) -> None:
        self._events.append((name, data))
        self._changed.set()

    def end(self, ending: MessageAnswer | p.Failure) -> None:
        self._ending = ending
        self._changed.set()

    async def run(self) -> None:
        """Returns once the gateway has the ending, or has no use for it."""
        try:
            await self._report_all()
        except Refused as refused:
            if refused.status in (400, 413):
                failure = p.Failure(f"the message ran, but its answer is lost: {refused}", 502)
                with suppress(Refused):
                    await self._send(p.Report(self._attempt, 0, [], failure=failure))

    async def _report_all(self) -> None:
        start = 0
        while True:
            with suppress(TimeoutError):  # An empty report says that the turn goes on.
                async with asyncio.timeout(HEARTBEAT_SECONDS):
                    await self._changed.wait()
            events, self._events = self._events[:EVENTS_MAX], self._events[EVENTS_MAX:]
            report = p.Report(self._attempt, start, events)
            if not self._events:
                self._changed.clear()
                if isinstance(self._ending, p.Failure):
                    report.failure = self._ending
                else:
                    report.answer = self._ending
            await self._send(report)
            if report.answer or report.failure:
                return
            start += len(events)

    async def _send(self, report: p.Report) -> None:
        waited = 0.0
        for seconds in pauses():
            try:
                await self._link.report(self._number, report)
                return
            except Refused as refused:
                if not is_passing(refused) or waited > PATIENCE_SECONDS:
                    raise
            await self._sleep(seconds)
            waited += seconds
