"""Reads that can be long take turns, so that short ones always find a thread."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from sion.node.sequencer import Busy

RUNNING_MAX = 2
"""It also bounds the memory of answers that are being made."""
WAITING_MAX = 256
"""More than one client has connections, or a chain validators, which may all ask at once."""

T = TypeVar("T")


class Turns:
    def __init__(self) -> None:
        self._running = asyncio.Semaphore(RUNNING_MAX)
        self._taken = 0

    async def take(self, read: Callable[[], T]) -> T:
        if self._taken >= RUNNING_MAX + WAITING_MAX:
            raise Busy(f"{WAITING_MAX} long reads are waiting already; ask again shortly")
        self._taken += 1
        try:
            return await self.wait_for(read)
        finally:
            self._taken -= 1

    async def wait_for(self, read: Callable[[], T]) -> T:
        """For callers whose number has a bound of its own."""
        async with self._running:
            return await asyncio.to_thread(read)
