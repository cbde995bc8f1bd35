"""Taking turns at a lock file from the event loop."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary

from sion.store.files import InUse, locked

_PAUSE_SECONDS = 0.02

_queues = WeakValueDictionary[tuple[asyncio.AbstractEventLoop, Path], asyncio.Lock]()


@asynccontextmanager
async def in_turn(path: Path) -> AsyncIterator[None]:
    """It polls, since many who waited in threads would leave none for the holder. Of one loop's
    tasks only the first in line does."""
    async with _queues.setdefault((asyncio.get_running_loop(), path), asyncio.Lock()):
        with ExitStack() as stack:
            while True:
                with suppress(InUse):
                    stack.enter_context(locked(path, wait=False))
                    break
                await asyncio.sleep(_PAUSE_SECONDS)
            yield
