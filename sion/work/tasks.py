"""Tasks that run side by side, each known by its kind and its subject."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Self


class Tasks:
    """The first failure among them is raised by `check`. Leaving the block cancels the rest."""

    def __init__(self, on_end: Callable[[], None]) -> None:
        self._on_end = on_end
        self._tasks: defaultdict[str, dict[Hashable, asyncio.Task[None]]] = defaultdict(dict)
        self._failure: BaseException | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in (left := self._of(None)):
            task.cancel()
        await asyncio.gather(*left, return_exceptions=True)

    def __bool__(self) -> bool:
        return any(self._tasks.values())

    def has(self, kind: str, subject: Hashable) -> bool:
        return subject in self._tasks[kind]

    def count(self, kind: str) -> int:
        return len(self._tasks[kind])

    def start(self, kind: str, subject: Hashable, work: Coroutine[Any, Any, None]) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            del self._tasks[kind][subject]
            if not task.cancelled():
                self._failure = self._failure or task.exception()
            self._on_end()

        self._tasks[kind][subject] = task = asyncio.create_task(work)
        task.add_done_callback(ended)

    def check(self) -> None:
        if self._failure:
            raise self._failure

    async def finish(self, kind: str | None = None) -> None:
        """Waits for those of one kind, or for all."""
        while tasks := self._of(kind):
            await asyncio.wait(tasks)
        self.check()

    def _of(self, kind: str | None) -> list[asyncio.Task[None]]:
        groups = self._tasks.values() if kind is None else [self._tasks[kind]]
        return [task for group in groups for task in group.values()]
