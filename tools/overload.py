"""Offers a node twice what it can take, and then floods of many kinds.

In each phase the node must shed with 429 and Retry-After, stay within its memory, lose or double
nothing, and let an overseer's suspensions through promptly, each over a new connection.
"""

import asyncio
import http.client
import multiprocessing
import random
import resource
import statistics
import sys
import tempfile
import time
from collections import Counter, deque
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from secrets import randbelow

import aiohttp
import click
import msgspec
import uvloop
from yarl import URL

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from bench.processes import sampling_memory
from sion import api
from sion.client import Client, Suspend
from sion.errors import SionError
from sion.ledger.outcomes import Outcome
from sion.ledger.transactions import VALIDITY_PULSES_MAX, frame
from sion.node.sequencer import Limits
from sion.ops import load
from sion.ops.workload import BUDGET, Shape
from tests.actors import ALICE, chartered
from tests.commands import devnet_process
from tools import overload_floods
from tools.verdict import end_with

SHAPE = Shape(agents=256, payees=4000)
REQUEST_PAYMENTS = 8 * SHAPE.batch
MEASURED_PAYMENTS = 400 * REQUEST_PAYMENTS
SUSPENSIONS = 8
MEMORY_MB_MAX = 1000
GIVE_UP_SECONDS = 30
TWICE = "twice-the-load"
HEADERS = {"Content-Type": api.FRAMES, "Accept": api.MSGPACK}
PROCESSES = multiprocessing.get_context("spawn")


def suspend(url, envelope):
    """The seconds to its durable answer, with a real client's pauses. In a thread of its own."""
    start = time.perf_counter()
    while time.perf_counter() < start + GIVE_UP_SECONDS:
        connection = http.client.HTTPConnection(url.host, url.port, timeout=GIVE_UP_SECONDS)
        with closing(connection), suppress(OSError):
            connection.request("POST", "/v1/transactions", frame([envelope]), HEADERS)
            if (response := connection.getresponse()).status == 200:
                break
            time.sleep(int(response.headers["Retry-After"]))
    return time.perf_counter() - start


class Run:
    def __init__(self, node, client, session, workload, seconds, prompt_seconds):
        self.node, self.client, self.session, self.workload = node, client, session, workload
        self.url, self.seconds, self.prompt_seconds = URL(node.url), seconds, prompt_seconds
        self.unsent = deque()
        """Signed requests, each with the sum that it pays."""
        self.answered_sum = self.paid = self.height = 0
        self.violations = []

    async def sign(self, requests, payments=REQUEST_PAYMENTS):
        for _ in range(requests):
            before = self.signed_sum
            body = frame(await asyncio.to_thread(self.workload.payments, payments))
            self.unsent.append((body, self.signed_sum - before))

    @property
    def signed_sum(self):
        return sum(payer.signed_total for payer in self.workload.payers)

    async def send_next(self, answers):
        """One that is refused goes back in line."""
        body, amount = request = self.unsent.popleft()
        try:
            async with self.session.post("/v1/transactions", data=body) as response:
                content = await response.read()
        except aiohttp.ClientError:
            answers["cut off"] += 1
            self.unsent.append(request)
            return
        lacking = response.status == 429 and "Retry-After" not in response.headers
        answers[overload_floods.LACKS_RETRY_AFTER if lacking else str(response.status)] += 1
        if response.status != 200:
            self.unsent.append(request)
            return
        batches = msgspec.msgpack.decode(content, type=list[list[Outcome]])
        if any(outcome.code for batch in batches for outcome in batch):
            self.violations.append("an honest payment was refused")
        self.answered_sum += amount
        self.paid += sum(map(len, batches))
        self.height = batches[0][0].height

    async def send_all(self):
        async def keep_sending():
            while self.unsent:
                await self.send_next(Counter())

        await asyncio.gather(*(keep_sending() for _ in range(64)))

    async def measure(self):
        """Payments a second."""
        await self.sign(MEASURED_PAYMENTS // REQUEST_PAYMENTS)
        start = time.perf_counter()
        await self.send_all()
        return MEASURED_PAYMENTS / (time.perf_counter() - start)

    @asynccontextmanager
    async def paying(self, requests_a_second, answers):
        """At a fixed pace, however the node answers."""

        async def keep_pace():
            due = time.perf_counter()
            while True:
                await asyncio.sleep((due := due + 1 / requests_a_second) - time.perf_counter())
                group.create_task(send_one())

        async def send_one():
            if self.unsent:
                await self.send_next(answers)

        async with asyncio.TaskGroup() as group:
            pacing = group.create_task(keep_pace())
            yield
            pacing.cancel()

    @asynccontextmanager
    async def flooding(self, flood, answers):
        """With an honest payer beside it."""
        await self.sign(10 * int(self.seconds), SHAPE.batch)
        stop, (ours, theirs) = PROCESSES.Event(), PROCESSES.Pipe()
        arguments = flood, (self.url.host, self.url.port), stop, theirs
        process = PROCESSES.Process(target=overload_floods.run, args=arguments, daemon=True)
        await asyncio.to_thread(process.start)
        theirs.close()
        async with self.paying(5, Counter()):
            try:
                yield
            finally:
                stop.set()
        answers.update(await asyncio.to_thread(ours.recv))
        process.join()

    async def phase(self, name, pressure, answers, *, must_shed=True):
        agents = [(await chartered(self.client)).id for _ in range(SUSPENSIONS)]
        overseer = await self.client.signer(ALICE)
        last = overseer.now + VALIDITY_PULSES_MAX
        envelopes = [overseer.sign([Suspend(each)], valid_until=last).envelope for each in agents]
        waits = []
        with sampling_memory(self.node.process.pid) as memory:
            async with pressure:
                start, paid = time.perf_counter(), self.paid
                await asyncio.sleep(self.seconds / 2)  # for the queues to fill
                for envelope in envelopes:
                    waits.append(await asyncio.to_thread(suspend, self.url, envelope))
                    await asyncio.sleep(self.seconds / 2 / SUSPENSIONS - waits[-1])
                rate = (self.paid - paid) / (time.perf_counter() - start)
        peak = max(own for own, _ in memory)
        click.echo(
            f"{name}: suspended in {1000 * statistics.median(waits):.0f} ms "
            f"({1000 * max(waits):.0f} at most), {peak:.0f} MB, {rate:,.0f} payments/s; "
            + ", ".join(f"{count:,} {answer}" for answer, count in sorted(answers.items()))
        )
        suspended = [(await self.client.agent(x)).agent.allotment.suspended_by for x in agents]
        faults = {
            "a suspension was slow": max(waits) > self.prompt_seconds,
            "a suspension was lost": not all(suspended),
            "too much memory": peak > MEMORY_MB_MAX,
            "nothing was shed": must_shed and not answers["429"],
            "an unexpected answer": answers.keys() - {"200", "429", "cut off", "not waited for"},
        }
        if name == TWICE and not answers["cut off"]:
            faults["budgets differ from the answers"] = await self.spent() != self.answered_sum
        await self.send_all()
        faults["payments were lost or doubled"] = await self.spent() != self.signed_sum
        self.violations += [f"{name}: {fault}" for fault, found in faults.items() if found]

    async def spent(self):
        agents = [(await self.client.agent(each.agent)).agent for each in self.workload.payers]
        return sum(BUDGET - agent.allotment.remaining for agent in agents)


async def overload(node, chance, seconds, prompt_seconds, only):
    connector = aiohttp.TCPConnector(limit=0)
    async with (
        Client(node.url) as client,
        aiohttp.ClientSession(node.url, headers=HEADERS, connector=connector) as session,
    ):
        run = Run(node, client, session, await load.set_up(client, SHAPE), seconds, prompt_seconds)
        capacity = await run.measure()
        click.echo(f"the node takes {capacity:,.0f} payments a second")
        agent = await chartered(client)
        overseer = await client.signer(ALICE)
        floods = overload_floods.floods(overseer, agent.id, lambda: run.height, chance)
        if unknown := set(only) - {TWICE, *floods}:
            raise click.UsageError(f"no phase {unknown.pop()}; use {', '.join([TWICE, *floods])}")
        if TWICE in only or not only:
            # The queue fills no sooner than this, and the suspensions come in the second half.
            queued = Limits().queue_bytes * 1000 / SHAPE.signed_bytes(1000)
            run.seconds, answers = max(seconds, 2 * queued / capacity), Counter()
            await run.sign(int(1.2 * (capacity * run.seconds + queued) / REQUEST_PAYMENTS))
            await run.phase(TWICE, run.paying(2 * capacity / REQUEST_PAYMENTS, answers), answers)
            run.seconds = seconds
        for name in (each for each in floods if each in only or not only):
            flood, answers = await asyncio.to_thread(floods[name]), Counter()
            await run.phase(name, run.flooding(flood, answers), answers, must_shed=flood.must_shed)
        await load.check_budgets(client, run.workload)
    if (ending := node.stop()) != (0, ""):
        run.violations.append(f"the node ended with {ending[0]}: {ending[1][-2000:]}")
    return run.violations


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--seed", type=int, help="Decides the strangers' keys.  [default: a new one]")
@click.option("--seconds", type=click.FloatRange(1, 60), default=6, help="Of each phase.")
@click.option("--prompt", default=2.0, help="The seconds that a suspension may take.")
@click.option("--only", multiple=True, metavar="PHASE", help="Leave out the other phases.")
def main(seed, seconds, prompt, only):
    seed = randbelow(1_000_000) if seed is None else seed
    with (
        tempfile.TemporaryDirectory(prefix="sion-overload-") as folder,
        devnet_process(Path(folder) / "chain") as node,
    ):
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))
        try:
            violations = uvloop.run(overload(node, random.Random(seed), seconds, prompt, only))
        except SionError as error:
            violations = [str(error)]
    end_with(seed, violations)


if __name__ == "__main__":
    main()
