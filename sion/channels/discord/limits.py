"""Discord's limits on requests, kept before they are met: it bars an address that meets many."""

import math
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress

from sion.channels.rest import PAUSE_SECONDS_MAX

REQUESTS_A_SECOND = 45
"""Of 50, since requests may overtake each other."""
REFUSALS_MAX = 5000
"""Of 10,000 in ten minutes, which all programs at an address share."""
REFUSAL_SECONDS = 600


class Limits:
    """A route is a method and a path without its ids. Its bucket is counted for each channel."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._requests = deque[float](maxlen=REQUESTS_A_SECOND)
        self._refusals = deque[float](maxlen=REFUSALS_MAX)
        self._buckets: dict[str, str] = {}
        self._empty_until: dict[tuple[str, str] | None, float] = {}

    def bucket(self, route: str, channel: str) -> tuple[str, str]:
        return self._buckets.get(route, route), channel

    def wait_seconds(self, route: str, channel: str) -> float:
        now, waits = self._clock(), [0.0]
        for times, seconds in ((self._requests, 1), (self._refusals, REFUSAL_SECONDS)):
            if len(times) == times.maxlen and times[0] <= now:  # unless the clock was set back
                waits.append(times[0] + seconds - now)
        ends = (self._empty_until.get(each, now) for each in (None, self.bucket(route, channel)))
        return max(*waits, *(end - now for end in ends))

    def spend(self) -> None:
        self._requests.append(self._clock())

    def note(self, route: str, channel: str, status: int, headers: Mapping[str, str]) -> None:
        if status in (401, 403, 429):
            self._refusals.append(self._clock())
        if name := headers.get("X-RateLimit-Bucket"):
            self._buckets[route] = name
        if headers.get("X-RateLimit-Remaining") == "0":
            with suppress(ValueError):
                seconds = float(headers.get("X-RateLimit-Reset-After", ""))
                self.pause(self.bucket(route, channel), seconds)

    def pause(self, bucket: tuple[str, str] | None, seconds: float) -> None:
        """None stands for all."""
        now = self._clock()
        self._empty_until = {name: end for name, end in self._empty_until.items() if end > now}
        if math.isfinite(seconds):
            end = now + min(seconds, PAUSE_SECONDS_MAX)
            self._empty_until[bucket] = max(end, self._empty_until.get(bucket, end))
