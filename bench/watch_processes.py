"""The processes of the watches' benchmarks. They share a clock, which the benchmark moves."""

import asyncio
import multiprocessing
import os
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace

import uvloop

from sion.channels.github.channel import open_github
from sion.profiles.runtimes import open_runtimes
from sion.work.items import Decision, Item
from sion.work.runner import POLL_SECONDS_DEFAULT, Options, open_runner
from sion.work.store import DECISIONS, ITEMS, SEEN, TROUBLES

PROCESSES = multiprocessing.get_context("spawn")


class Remote:
    """Calls the methods of an object in another process."""

    def __init__(self, pid, pipe):
        self.pid, self._pipe = pid, pipe

    def __getattr__(self, method):
        def call(*arguments):
            self._pipe.send((method, arguments))
            return self._pipe.recv()

        return call


@contextmanager
def remote(opener, *arguments):
    ours, theirs = PROCESSES.Pipe()
    process = PROCESSES.Process(target=_serve, args=(theirs, opener, arguments))
    process.start()
    theirs.close()
    try:
        yield Remote(process.pid, ours)
    finally:
        ours.close()
        process.join()


def _serve(pipe, opener, arguments):
    async def serve():
        async with opener(*arguments) as served:
            while True:
                try:
                    method, given = await asyncio.to_thread(pipe.recv)
                except EOFError:
                    return
                pipe.send(await getattr(served, method)(*given))

    uvloop.run(serve())


@asynccontextmanager
async def watcher(now, profile, environment, limits):
    async def sleep(seconds):
        due = now.value + seconds
        await asyncio.sleep(0)
        now.value = max(now.value, due)

    os.environ.update(environment)
    options = Options(open_channel=lambda _, setting: open_github(setting, limits))
    async with open_runtimes() as runtimes:
        runtime = replace(await runtimes.of(profile), clock=lambda: now.value, sleep=sleep)
        async with open_runner(runtime, profile, lambda _: None, options) as runner:
            yield Watcher(runner)


class Watcher:
    def __init__(self, runner):
        self._runner = runner

    async def once(self):
        await self._runner.once()

    async def read(self):
        """One poll, to where its events are gated and stored. No work is run."""
        runner = self._runner
        channel = await runner.channel("github")
        await channel.poll(runner.watches_of("github"), runner.router.take, POLL_SECONDS_DEFAULT)

    async def stored(self, since):
        """As committed: the count of events, items' threads, decisions from `since`, troubles."""
        store = self._runner.board.store
        threads = [item.thread for item in store.scan(ITEMS, Item).values()]
        decisions = sum(d.at_seconds >= since for d in store.scan(DECISIONS, Decision).values())
        return len(store.scan(SEEN, bool)), threads, decisions, store.scan(TROUBLES, str)
