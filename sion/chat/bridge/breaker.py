"""Leaving a service alone while it keeps failing."""

from collections.abc import Callable

FAILURES_MAX = 5
OPEN_SECONDS_FIRST = 60
OPEN_SECONDS_MAX = 600


class Breaker:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self.close()

    @property
    def wait_seconds(self) -> float:
        left = self._open_until - self._clock()
        return left if 0 < left <= self._open_seconds else 0  # the clock may be set back

    def close(self) -> None:
        self._failures, self._open_seconds, self._open_until = 0, 0, 0.0

    def note_failure(self) -> None:
        """Those of sends that were under way when it opened count for nothing."""
        self._failures += 1
        if self._failures >= FAILURES_MAX and not self.wait_seconds:
            self._open_seconds = min(2 * self._open_seconds or OPEN_SECONDS_FIRST, OPEN_SECONDS_MAX)
            self._open_until = self._clock() + self._open_seconds
