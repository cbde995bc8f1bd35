"""Keeping within GitHub's rate limits, with room left for what matters most."""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from sion.channels import ChannelError, Setting

HOUR = 3600
WRITE_POINTS = 5

# GitHub counts a request from when it arrives, a little after it is counted here.
_MINUTE = 61


class GitHubError(ChannelError):
    def __init__(self, message: str, status: int = 0, *, was_sent: bool = True) -> None:
        super().__init__(message)
        self.status = status
        """0 where no usable answer came."""
        self.was_sent = was_sent


class Limited(GitHubError):
    def __init__(self, wait_seconds: float) -> None:
        super().__init__("GitHub's rate limit is reached; sion goes on when it is renewed", 429)
        self.wait_seconds = wait_seconds


@dataclass(frozen=True)
class Limits:
    """What is kept to unasked. The limits of an hour's points come with GitHub's answers."""

    points_a_minute: float = 880
    writes_an_hour: float = 500
    write_gap_seconds: float = 1
    answer_seconds: float = 15
    blind_reads_a_poll: int = 250
    """Of repositories about which GraphQL told nothing."""
    sweeps_a_poll: int = 20
    heads_a_poll: int = 60
    """Of pull requests, over all its sweeps."""


LIFTED = Limits(math.inf, math.inf, 0, blind_reads_a_poll=1 << 30)
"""For a server that has no limits."""


class Share(NamedTuple):
    """A kind of request is made only while less than this much of each limit is used."""

    of_minute: float
    of_hour: float


ALL = Share(1, 1)
READING = Share(0.75, 0.8)
BLIND = Share(0.65, 0.8)
SPARE = Share(0.7, 0.4)


class Allowance:
    """An hour's points, as the answers tell them."""

    def __init__(self) -> None:
        self.limit = math.inf
        self.under_way = 0
        self._used = 0
        self._reset = 0

    def note(self, headers: Mapping[str, str]) -> None:
        try:
            limit = int(headers["x-ratelimit-limit"])
            used = limit - int(headers["x-ratelimit-remaining"])
            reset = int(headers["x-ratelimit-reset"])
        except (KeyError, ValueError):
            return
        # Answers overtake each other.
        if reset >= self._reset:
            self._used = max(used, self._used) if reset == self._reset else used
            self.limit, self._reset = max(limit, 1), reset

    def wait_seconds(self, points: int, share: Share, now: float) -> float:
        used = self._used if now < self._reset else 0
        if used + self.under_way + points <= self.limit * share.of_hour:
            return 0
        return max(self._reset - now, 1)


class Pace:
    def __init__(self, setting: Setting, limits: Limits) -> None:
        self.limits = limits
        self.rest = Allowance()
        self.graphql = Allowance()
        self.skew_seconds = 0.0
        """How far GitHub's clock is ahead, at least."""
        self._clock = setting.clock
        self._sleep = setting.sleep
        self._points: deque[float] = deque()
        self._held_until = 0.0
        self._refusals = 0

    def now(self) -> float:
        """By GitHub's clock."""
        return self._clock() + self.skew_seconds

    def has_room(self, share: Share) -> bool:
        return not (self.long_wait(self.rest, 1, share) or self._short_wait(1, share))

    async def wait_for_room(
        self, allowance: Allowance, cost: int, points: int, share: Share
    ) -> None:
        """Waits for the minute's `points`. Raises Limited if the hour's do not cover `cost`."""
        while True:
            if wait := self.long_wait(allowance, cost, share):
                raise Limited(wait)
            if not (wait := self._short_wait(points, share)):
                return
            await self._sleep(max(wait, 0.01))

    def spend(self, points: int) -> None:
        self._points.extend([self._clock()] * points)

    def refused(self, headers: Mapping[str, str]) -> Limited:
        """GitHub says that a limit is broken, which other users of the token can bring about."""
        asked, reset = headers.get("retry-after", ""), headers.get("x-ratelimit-reset", "")
        if not asked and headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
            return Limited(max(float(reset) - self.now(), 1))
        now = self._clock()
        if now >= self._held_until:
            self._refusals = self._refusals + 1 if now < self._held_until + _MINUTE else 0
        wait = min(float(asked) if asked.isdecimal() else 60 << min(self._refusals, 6), HOUR)
        self._held_until = max(self._held_until, now + wait)
        return Limited(max(wait, 1))

    def long_wait(self, allowance: Allowance, cost: int, share: Share) -> float:
        held = self._held_until - self._clock()
        return max(held, allowance.wait_seconds(cost, share, self.now()))

    def _short_wait(self, points: int, share: Share) -> float:
        spent, now = self._points, self._clock()
        if spent and spent[-1] > now:  # The clock was set back.
            spent = self._points = deque(min(each, now) for each in spent)
        while spent and spent[0] <= now - _MINUTE:
            spent.popleft()
        if not spent or len(spent) + points <= self.limits.points_a_minute * share.of_minute:
            return 0
        return spent[0] + _MINUTE - now
