"""Where a node's time comes from."""

import time


class Clock:
    def now_ms(self) -> int:
        return time.time_ns() // 1_000_000


class ManualClock(Clock):
    """Stands still until it is moved, so that examples and tests know their Pulses."""

    def __init__(self, time_ms: int) -> None:
        self.time_ms = time_ms

    def now_ms(self) -> int:
        return self.time_ms
