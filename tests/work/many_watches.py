"""A serving runner with many repositories, a node and the GitHub stand-in, in simulated time."""

import asyncio
import json
import random
from collections import Counter
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from sion.client import Client
from sion.client.connection import Connection
from sion.node import devnet
from sion.profiles.runtimes import open_runtimes
from sion.work.items import Decision, End, Item
from sion.work.rules import Rules, Watch
from sion.work.runner import POLL_SECONDS_DEFAULT, Options, open_runner
from sion.work.store import CURSORS, DECISIONS, ITEMS, TROUBLES, WorkStore
from tests.agent.rigs import USD, Helper, register_helper
from tests.github_server import github_server
from tests.work.rigs import keep_profile, report
from tests.work.simulated_time import SimulatedTime

HOUR = 3600
PATIENCE_SECONDS = 12 * HOUR
REQUEST = "@sion-helper please look at this"
RESULT = "Looked at it."


@dataclass(frozen=True)
class Size:
    watches: int
    steady_seconds: int
    burst: int
    requests_an_hour: int = 200
    points_left_at_burst: int | None = None
    """Of the hour's for REST, as if another user of the token had spent the others."""


@dataclass(frozen=True)
class Figures:
    waits: list[float]
    """From each request to its being taken on, in seconds."""
    seconds: float
    """Until the last result was posted."""
    rest_points: int
    graphql_points: int


def repository_names(count):
    return [f"acme/app-{number}" for number in range(count)]


@asynccontextmanager
async def hired(folder, watches):
    """A node, and a profile that does in one turn whatever dana asks on its watches."""
    async with (
        devnet.serve_devnet(folder / "chain", devnet.Settings(manual_clock=True)) as node,
        Client(node.url) as client,
    ):
        wallets = await client.wallets()
        agent = await register_helper(client, wallets, wallet := wallets.create("helper"))
        await client.faucet(wallet.account, 100 * USD)
        (script := folder / "script.json").write_text(json.dumps([report("ready", RESULT)]))
        profile = await keep_profile(Helper(client, wallets, wallet, agent), f"script:{script}")
        watched = {f"github:{name}": Watch(("dana",)) for name in repository_names(watches)}
        with WorkStore(profile.name) as store:
            store.change_rules(lambda _: Rules(watches=watched))
        yield profile


def simulate(size, folder, monkeypatch):
    """The figures of a steady stream of requests, and of a burst after it.

    It fails unless each is taken on, acknowledged and answered once, with no limit broken.
    """
    with asyncio.Runner(loop_factory=SimulatedTime) as runner:
        # The node answers from threads of its own.
        monkeypatch.setattr(Connection, "ask", runner.get_loop().holding(Connection.ask))
        return runner.run(_simulate(size, folder, monkeypatch))


async def _simulate(size, folder, monkeypatch):
    time = asyncio.get_running_loop()
    async with (
        hired(folder, size.watches) as profile,
        github_server(time.clock) as hub,
        open_runtimes() as runtimes,
    ):
        for name, value in hub.environment.items():
            monkeypatch.setenv(name, value)
        runtime = replace(await runtimes.of(profile), clock=time.clock, sleep=time.sleep)
        async with (
            open_runner(runtime, profile, lambda _: None, Options()) as runner,
            asyncio.TaskGroup() as group,
        ):
            crowd = _Crowd(time, hub, runner.board, size.watches)
            serving = group.create_task(runner.serve())
            await crowd.wait_for_first_readings()
            count = size.steady_seconds * size.requests_an_hour // HOUR
            steady = await crowd.ask(count, size.steady_seconds)
            if size.points_left_at_burst:
                hub.limits.rest.used = hub.limits.rest.limit - size.points_left_at_burst
            burst = await crowd.ask(size.burst, 0)
            serving.cancel()
    return steady, burst


class _Crowd:
    def __init__(self, time, hub, board, watches):
        self.time, self.hub, self.board = time, hub, board
        self.random = random.Random(5)
        self.repos = [hub.repo(name) for name in repository_names(watches)]
        self.asked = []
        for repo in self.repos:
            repo.open_issue("erin", "From before the watch", REQUEST.upper())
            repo.check_run(repo.open_pull("erin", "An old change", "")["number"], "test", "success")

    async def wait_for_first_readings(self):
        await self.time.sleep(HOUR / 4)
        assert self.board.store.scan(CURSORS, bytes).keys() >= self.board.rules.watches.keys()

    async def ask(self, count, seconds):
        time, limits, store = self.time, self.hub.limits, self.board.store
        start, rest, graphql = time.clock(), limits.rest.spent, limits.graphql.spent
        asked_at = {}
        for offset in sorted(self.random.uniform(0, seconds) for _ in range(count)):
            if seconds:
                await time.sleep(start + offset - time.clock())
            repo, number = self._request()
            self.asked.append((repo, number))
            asked_at[f"github:{repo}#{number}"] = time.clock()
        while len(self.hub.posted) < 2 * len(self.asked) and not self.hub.violations:
            assert time.clock() < start + seconds + PATIENCE_SECONDS, store.scan(TROUBLES, str)
            await time.sleep(POLL_SECONDS_DEFAULT)
        spent = (time.clock() - start, limits.rest.spent - rest, limits.graphql.spent - graphql)
        await time.sleep(4 * POLL_SECONDS_DEFAULT)  # for anything to be repeated
        self._check()
        decisions = store.scan(DECISIONS, Decision).values()
        taken_at = {each.thread: each.at_seconds for each in decisions if each.item}
        return Figures([taken_at[thread] - at for thread, at in asked_at.items()], *spent)

    def _request(self):
        """On a thread of its own, in one of the four ways to ask."""
        repo, way = self.random.choice(self.repos), self.random.randrange(4)
        if way == 0:
            return repo.name, repo.open_issue("dana", "A fault", REQUEST)["number"]
        number = (repo.open_pull if way == 1 else repo.open_issue)("erin", "A thing", "")["number"]
        if way == 1:
            repo.review_comment(number, "dana", REQUEST)
        elif way == 2:
            repo.comment(number, "dana", REQUEST)
        else:
            repo.assign(number, "dana")
        return repo.name, number

    def _check(self):
        assert self.hub.violations == []
        items = self.board.store.scan(ITEMS, Item).values()
        threads = [f"github:{repo}#{number}" for repo, number in self.asked]
        assert sorted(item.thread for item in items) == sorted(threads)
        assert all(item.claim and item.ending.how is End.COMPLETED for item in items)
        said = Counter((repo, number, body == RESULT) for repo, number, body in self.hub.posted)
        assert said == {(*each, is_result): 1 for each in self.asked for is_result in (False, True)}
