"""What a service said lately of a person, a chat or a thread, so that it is not asked each time."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

COUNT_MAX = 1024

T = TypeVar("T")


class Recent(Generic[T]):
    def __init__(self, clock: Callable[[], float], seconds: float) -> None:
        self._clock, self._seconds = clock, seconds
        self._kept: OrderedDict[Hashable, tuple[float, T]] = OrderedDict()

    def get(self, key: Hashable) -> T | None:
        kept = self._kept.get(key)
        return kept[1] if kept and abs(self._clock() - kept[0]) < self._seconds else None

    def put(self, key: Hashable, value: T) -> T:
        self._kept[key] = self._clock(), value
        self._kept.move_to_end(key)
        if len(self._kept) > COUNT_MAX:
            self._kept.popitem(last=False)
        return value

    def forget(self, key: Hashable) -> None:
        self._kept.pop(key, None)
