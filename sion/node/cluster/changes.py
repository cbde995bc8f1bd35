"""Lets the tasks of one node wait for each other's progress."""

import asyncio
from collections.abc import Callable


class Changes:
    def __init__(self) -> None:
        self._waiting: dict[asyncio.Future[None], Callable[[], object]] = {}

    def tell(self) -> None:
        for future, condition in self._waiting.items():
            if not future.done() and condition():
                future.set_result(None)

    async def until(self, condition: Callable[[], object], seconds: float | None = None) -> bool:
        """Returns whether it holds, which it may not once the seconds have passed."""
        try:
            async with asyncio.timeout(seconds):
                while not condition():
                    future = asyncio.get_running_loop().create_future()
                    self._waiting[future] = condition
                    try:
                        await future
                    finally:
                        del self._waiting[future]
        except TimeoutError:
            return bool(condition())
        return True
