"""How soon Telegram takes another message."""

from collections import deque
from collections.abc import Callable

CHAT_GAP_SECONDS = 1
GROUP_MINUTE_MAX = 20
BOT_SECOND_MAX = 30


class Window:
    """At most `count_max` in any `seconds`."""

    def __init__(self, count_max: int, seconds: float, clock: Callable[[], float]) -> None:
        self._ends: deque[float] = deque(maxlen=count_max)
        self._seconds = seconds
        self._clock = clock

    def wait_seconds(self) -> float:
        is_full = len(self._ends) == self._ends.maxlen
        # A clock that is set back makes no wait longer than the window.
        return min(max(self._ends[0] - self._clock(), 0), self._seconds) if is_full else 0

    def spend(self) -> None:
        self._ends.append(self._clock() + self._seconds)


class ChatPace:
    def __init__(self, chat: int, clock: Callable[[], float]) -> None:
        self._windows = [Window(1, CHAT_GAP_SECONDS, clock)]
        if chat < 0:
            self._windows.append(Window(GROUP_MINUTE_MAX, 60, clock))
        self._clock = clock
        self._quiet_until = 0.0

    def wait_seconds(self) -> float:
        return max(self._quiet_until - self._clock(), *(w.wait_seconds() for w in self._windows))

    def spend(self) -> None:
        for window in self._windows:
            window.spend()

    def keep_quiet(self, seconds: float) -> None:
        self._quiet_until = self._clock() + seconds
