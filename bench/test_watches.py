"""Many watches in one runner: the rate of events, the cost of a poll, and the wait for work."""

import asyncio
import statistics
from contextlib import asynccontextmanager, contextmanager

import aiohttp
import pytest
import uvloop
from yarl import URL

from bench.processes import cpu_seconds, memory_mb, sampling_memory
from bench.timing import Work
from bench.watch_processes import PROCESSES, remote, watcher
from sion.channels.github.pace import LIFTED, Limits
from sion.channels.github.polling import READERS_MAX
from sion.work.runner import POLL_SECONDS_DEFAULT
from tests.github_server import github_server
from tests.work.many_watches import HOUR, REQUEST, Size, hired, repository_names, simulate
from tests.work.simulated_time import START_SECONDS

WATCHES = 1000
EVENTS_EACH = 10
DECISIONS_EACH = 4
MEMORY_MB_MAX = 200
IDLE_POLLS = HOUR // POLL_SECONDS_DEFAULT
TEXT = " ".join(["word"] * 50)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("SION_HOME", str(tmp_path / "home"))


@asynccontextmanager
async def surroundings(now, folder, watches, limits):
    async with (
        hired(folder, watches) as profile,
        github_server(lambda: now.value, limits=limits) as hub,
    ):
        yield Surroundings(hub, profile, watches)


class Surroundings:
    """The stand-in and the node."""

    def __init__(self, hub, profile, watches):
        self.hub, self.profile = hub, profile
        self.repos = [hub.repo(name) for name in repository_names(watches)]
        for repo in self.repos:
            repo.open_pull("erin", "An old change", TEXT, 1)

    async def access(self):
        return self.profile, self.hub.environment

    async def talk(self):
        """On each watch ten events: a request, two messages to it, a stranger's request and talk.

        Returns the threads of the requests.
        """
        threads = []
        for repo in self.repos:
            asked = repo.open_issue("dana", "A fault", f"{REQUEST} {TEXT}")["number"]
            other = repo.open_issue("erin", "A thought", TEXT)["number"]
            for author in ("dana", "erin"):
                repo.comment(asked, author, TEXT)
                repo.comment(other, author, TEXT)
                repo.review_comment(1, author, TEXT)
            repo.comment(other, "mallory", f"{REQUEST} {TEXT}")
            repo.comment(other, "lint[bot]", TEXT)
            threads.append(f"github:{repo.name}#{asked}")
        return threads

    async def take_record(self):
        """The requests since the last call, and the REST and GraphQL points spent in all."""
        hub = self.hub
        assert hub.violations == []
        requests, hub.requests = hub.requests, []
        return requests, hub.limits.rest.spent, hub.limits.graphql.spent


@contextmanager
def watching(folder, watches, *, limits):
    """Gives the clock, the surroundings and a runner that has marked where its reading starts."""
    now = PROCESSES.RawValue("d", START_SECONDS)
    with remote(surroundings, now, folder, watches, limits) as world:
        profile, environment = world.access()
        now.value += 24 * HOUR
        with remote(watcher, now, profile, environment, Limits() if limits else LIFTED) as runner:
            for _ in range(2):
                runner.once()
                now.value += POLL_SECONDS_DEFAULT
            world.take_record()
            yield now, world, runner


async def replay(requests, environment):
    """As many at once as the runner makes. Returns their statuses, having read every body."""
    api, waiting, statuses = environment["SION_GITHUB_API"], iter(requests), []

    async def ask():
        for each in waiting:
            url = URL(f"{api}{each.path}?{each.query}", encoded=True)
            headers = {"If-None-Match": each.etag} if each.etag else None
            async with session.request(
                each.method, url, data=each.body or None, headers=headers
            ) as response:
                await response.read()
                statuses.append(response.status)

    token = {"Authorization": f"Bearer {environment['GH_TOKEN']}"}
    async with aiohttp.ClientSession(headers=token) as session:
        await asyncio.gather(*(ask() for _ in range(READERS_MAX)))
    return statuses


def test_watches(compare, report, tmp_path):
    threads, requests, memory = [], [], []
    with watching(tmp_path, WATCHES, limits=False) as (now, world, runner):
        _, environment = world.access()

        def talk():
            now.value += HOUR
            threads.extend(world.talk())
            # The stand-in keeps its answers, so the peer finds them ready. Now the runner does too.
            uvloop.run(replay(requests, environment))
            world.take_record()
            now.value += POLL_SECONDS_DEFAULT

        def check_ours(_):
            requests[:] = world.take_record()[0]
            memory.append(memory_mb(runner.pid)[0])
            events, items, decisions, troubles = runner.stored(now.value)
            assert (events, sorted(items)) == (EVENTS_EACH * len(threads), sorted(threads))
            assert (decisions, troubles) == (DECISIONS_EACH * WATCHES, {})

        def check_peer(statuses):
            assert sorted(statuses) == sorted(request.status for request in requests)

        def rest():
            """Or the last round's events would be read again, to be sure of their second."""
            now.value += HOUR
            runner.read()
            talk()

        ours = Work(runner.read, EVENTS_EACH * WATCHES, check_ours, rest)
        peer = Work(lambda: uvloop.run(replay(requests, environment)), ours.count, check_peer)
        with sampling_memory(runner.pid) as samples:
            ours.rate()  # The peer repeats the requests of the round before it.
        compare("watches", ours, peer, rounds=3)
    peak = max(memory[0], *(own for own, _ in samples))
    report.note(
        "watches", f"{len(requests):,} requests a round; {peak:.0f} MB at most in the first"
    )
    report.note("watches", f"{memory[-1]:.0f} MB with {len(threads):,} items open")
    assert peak < MEMORY_MB_MAX


@pytest.mark.parametrize("watches", [100, 1000, 10_000])
def test_idle_poll(watches, report, tmp_path):
    with watching(tmp_path, watches, limits=True) as (now, world, runner):
        _, *before = world.take_record()
        cpu = cpu_seconds(runner.pid)
        for _ in range(IDLE_POLLS):
            runner.once()
            now.value += POLL_SECONDS_DEFAULT
        cpu, (memory, _) = cpu_seconds(runner.pid) - cpu, memory_mb(runner.pid)
        requests, *after = world.take_record()
        assert runner.stored(0) == (0, [], 0, {})
    rest, graphql = ((end - start) / IDLE_POLLS for start, end in zip(before, after, strict=True))
    queries = sum(request.path == "/graphql" for request in requests) / IDLE_POLLS
    report.note(
        "watches_idle",
        f"{watches:,} watches, a poll of the first hour: {len(requests) / IDLE_POLLS:.0f} requests "
        f"({queries:.0f} of them queries), {rest:.0f} REST and {graphql:.0f} GraphQL points, "
        f"{1000 * cpu / IDLE_POLLS:.0f} ms of CPU; {memory:.0f} MB",
    )


def test_requests_on_a_thousand_watches(report, tmp_path, monkeypatch):
    size = Size(WATCHES, steady_seconds=3 * HOUR, burst=1000)
    steady, burst = simulate(size, tmp_path, monkeypatch)
    for name, figures in (("watches_steady", steady), ("watches_burst", burst)):
        hours = figures.seconds / HOUR
        report.note(
            name,
            f"{len(figures.waits):,} requests taken on after {statistics.median(figures.waits):.0f}"
            f" s (median), {max(figures.waits):.0f} s at most; all answered in {hours:.1f} hours, "
            f"at {figures.rest_points / hours:,.0f} REST and "
            f"{figures.graphql_points / hours:,.0f} GraphQL points an hour",
        )
    assert max(steady.waits) <= 2 * POLL_SECONDS_DEFAULT
