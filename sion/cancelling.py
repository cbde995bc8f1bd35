"""Steps that must not be left half done."""

import asyncio
from collections.abc import Awaitable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


async def to_the_end(step: Awaitable[T]) -> T:
    """Lets a step finish even if its caller is cancelled, and then passes the cancellation on."""
    task = asyncio.ensure_future(step)
    cancelled = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        task.exception()
        raise cancelled
    return task.result()


async def first_of(*steps: Coroutine[Any, Any, object]) -> None:
    """Runs them until one ends, and ends the others. Raises any error of theirs."""
    tasks = [asyncio.create_task(step) for step in steps]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        endings = await to_the_end(asyncio.gather(*tasks, return_exceptions=True))
    for ending in endings:
        if isinstance(ending, Exception):
            raise ending
