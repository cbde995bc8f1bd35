"""Letting the sessions that want the same thing at once share one request for it."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar, TypeVarTuple
from weakref import WeakValueDictionary

from sion.errors import SionError

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


@dataclass
class _Rounds:
    under_way: asyncio.Event | None = None
    """Not a lock, which would let its waiters go at only one for each pass of a busy loop."""
    begun: int = 0
    ended: int = 0
    result: Any = None


_rounds = WeakValueDictionary[Hashable, _Rounds]()


async def together(key: Hashable, step: Callable[[], Awaitable[T]]) -> T:
    """The result or SionError of a step under this key that began after this call did, so it is
    never older than the caller's own would be."""
    rounds = _rounds.setdefault((asyncio.get_running_loop(), key), _Rounds())
    too_early = rounds.begun
    while rounds.ended <= too_early:
        if rounds.under_way:
            await rounds.under_way.wait()
            continue
        rounds.under_way = over = asyncio.Event()
        rounds.begun += 1
        try:
            rounds.result = await step()
        except SionError as error:
            rounds.result = error
        finally:
            rounds.under_way = None
            over.set()
        rounds.ended = rounds.begun
    if isinstance(rounds.result, SionError):
        raise rounds.result
    result: T = rounds.result
    return result


async def read_together(read: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """For a read that blocks. Nobody may change its result, which others have too."""
    return await together((read, arguments), lambda: asyncio.to_thread(read, *arguments))
