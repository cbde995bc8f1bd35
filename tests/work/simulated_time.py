"""An event loop on which hours pass in seconds, with real sockets and threads."""

import asyncio
import heapq
import itertools
import selectors

START_SECONDS = 1_800_000_000.0


class SimulatedTime(asyncio.SelectorEventLoop):
    """`clock` stands still while anything can run, and then jumps to the end of the next `sleep`.

    It waits for the loop's executors. Other threads' work must be wrapped in `holding`.
    """

    def __init__(self):
        super().__init__(_Selector(self._wake_next))
        self._now = START_SECONDS
        self._sleepers = []
        self._order = itertools.count()
        self._holds = 0

    def clock(self):
        return self._now

    async def sleep(self, seconds):
        woken = self.create_future()
        heapq.heappush(self._sleepers, (self._now + max(seconds, 0), next(self._order), woken))
        await woken

    def holding(self, function):
        async def held(*arguments, **keywords):
            self._holds += 1
            try:
                return await function(*arguments, **keywords)
            finally:
                self._release()

        return held

    def run_in_executor(self, *arguments):
        future = super().run_in_executor(*arguments)
        self._holds += 1
        future.add_done_callback(self._release)
        return future

    def _release(self, _=None):
        self._holds -= 1

    def _wake_next(self):
        while self._sleepers and not self._holds:
            due, _, woken = heapq.heappop(self._sleepers)
            if not woken.cancelled():
                self._now = due
                woken.set_result(None)
                return True
        return False


class _Selector(selectors.DefaultSelector):
    def __init__(self, on_idle):
        super().__init__()
        self._on_idle = on_idle

    def select(self, timeout=None):
        ready = super().select(0)
        return ready if ready or timeout == 0 or self._on_idle() else super().select(timeout)
