"""Letting the sessions that want the same thing at once share one request for it."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from sion.errors import SionError

T = TypeVar("T")


@dataclass
class _Rounds:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    begun: int = 0
    ended: int = 0
    result: Any = None


_rounds = WeakValueDictionary[Hashable, _Rounds]()


async def together(key: Hashable, step: Callable[[], Awaitable[T]]) -> T:
    """The result or SionError of a step under this key that began after this call did, so it is
    never older than the caller's own would be."""
    rounds = _rounds.setdefault((asyncio.get_running_loop(), key), _Rounds())
    too_early = rounds.begun
    async with rounds.lock:
        if rounds.ended <= too_early:
            rounds.begun += 1
            try:
                rounds.result = await step()
            except SionError as error:
                rounds.result = error
            rounds.ended = rounds.begun
        if isinstance(rounds.result, SionError):
            raise rounds.result
        result: T = rounds.result
        return result
