"""A piece of work, and how fast it goes."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass
class Work:
    """`run` does `count` things on the clock; `prepare` and `check` are off it."""

    run: Callable[[], Any]
    count: float
    check: Callable[[Any], None]
    prepare: Callable[[], None] = lambda: None

    def rate(self) -> float:
        """Things a second, in one checked run."""
        self.prepare()
        started = time.perf_counter()
        answer = self.run()
        seconds = time.perf_counter() - started
        self.check(answer)
        return self.count / seconds

    def median_rate(self, rounds: int = 5) -> float:
        return statistics.median(self.rate() for _ in range(rounds))
