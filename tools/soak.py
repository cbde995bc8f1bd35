"""Runs a node and a work runner under steady load, and judges whether they stay the same size.

The first quarter is a warm-up, and the rest is cut in three. Checkpoints make a sawtooth, so the
last part's floor (its 10th percentile) is held against the first part's floor, and its ceiling
(the 90th) against that one's ceiling. Memory may rise by 3% and 1 MB, descriptors by 2.
A part must span a checkpoint, so the verdict means little in a run under ten minutes.
"""

import asyncio
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import randbelow

import click
import uvloop

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from bench.processes import memory_mb
from sion.client import USD, Caveats, Client, Register, agent_id
from sion.errors import SionError
from sion.ops import load
from sion.ops.workload import Shape
from sion.work.items import End, Item
from sion.work.rules import Rules, Watch
from sion.work.store import ITEMS, WorkStore
from tests.actors import ALICE, BOB
from tests.agent.rigs import Helper, pay
from tests.commands import SION, devnet_process
from tests.github_server import github_server
from tests.work.many_watches import HOUR, REQUEST, RESULT, repository_names
from tests.work.rigs import keep_profile, report
from tools.verdict import end_with

SHAPE = Shape(agents=128, payees=2000, batch=128)
WATCHES = 20
POLL_SECONDS = 5
REQUESTS_AN_HOUR = 200
"""Each takes two comments, and GitHub allows 500 an hour."""
REMARKS_A_REQUEST = 5
ITEM_PRICE = USD // 100
RISE_SHARE, RISE_MB, RISE_DESCRIPTORS = 0.03, 1, 2


def descriptors(pid):
    """Besides those of the sorted runs in use, whose number goes up and down with merges."""
    count = 0
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            count += not os.readlink(link).endswith(".run")
    return count


def disk_bytes(folder):
    """Besides the window of signatures, which is bounded."""
    size = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):
            size += 512 * path.stat().st_blocks * (path.parent.name != "signatures")
    return size


def levels(samples):
    """The floor and ceiling of each third after the warm-up."""
    kept = samples[len(samples) // 4 :]
    thirds = (kept[len(kept) * each // 3 : len(kept) * (each + 1) // 3] for each in range(3))
    return [statistics.quantiles(third, n=10, method="inclusive")[::8] for third in thirds]


def is_flat(samples, share, slack):
    first, _, last = levels(samples)
    return all(late <= early * (1 + share) + slack for early, late in zip(first, last, strict=True))


async def hire(client, folder):
    """A profile that makes one payment for each of dana's requests, and says that it is done."""
    wallets = await client.wallets()
    wallet = wallets.create("helper")
    await client.faucet(wallet.account, 100 * USD)
    caveats = Caveats(USD, 100 * USD, USD, 100_000, (BOB.account,))
    charter = Register(wallet.account, caveats, 100 * USD)
    agent = agent_id((await client.send(ALICE, charter, consenting=[wallet])).outcome.digest)
    script = folder / "script.json"
    script.write_text(json.dumps([pay(str(ITEM_PRICE / USD)), report("ready", RESULT)]))
    profile = await keep_profile(Helper(client, wallets, wallet, agent), f"script:{script}")
    watched = {f"github:{name}": Watch(("dana",)) for name in repository_names(WATCHES)}
    with WorkStore(profile.name) as store:
        store.change_rules(lambda _: Rules(watches=watched))
    return agent


@contextmanager
def runner_process(folder, hub):
    command = [*SION, "agent", "work", "run", "helper", "--poll", str(POLL_SECONDS)]
    with (
        (folder / "runner.log").open("w") as log,
        subprocess.Popen(command, env=os.environ | hub.environment, stdout=log, stderr=log) as run,
    ):
        try:
            yield run
        finally:
            run.terminate()


async def talk(repos, chance, seconds):
    """Requests, and remarks that ask for nothing. Returns the requests' threads."""
    asked, end = [], time.monotonic() + seconds
    gap = max(POLL_SECONDS, min(seconds, HOUR) / REQUESTS_AN_HOUR)
    while time.monotonic() < end:
        repo = chance.choice(repos)
        asked.append((repo.name, repo.open_issue("dana", "A fault", REQUEST)["number"]))
        thought = repo.open_issue("erin", "A thought", "No hurry.")["number"]
        for _ in range(REMARKS_A_REQUEST):
            repo.comment(thought, "erin", "word " * chance.randint(1, 200))
        await asyncio.sleep(gap)
    return asked


async def sample(pids, samples):
    while True:
        for name, pid in pids.items():
            samples[name, "MB"].append((await asyncio.to_thread(memory_mb, pid))[0])
            samples[name, "descriptors"].append(descriptors(pid))
        await asyncio.sleep(1)


async def item_faults(client, hub, agent, asked):
    with suppress(TimeoutError):
        async with asyncio.timeout(120):
            while len(hub.posted) < 2 * len(asked):  # noqa: ASYNC110
                await asyncio.sleep(1)
    await asyncio.sleep(2 * POLL_SECONDS)  # for anything to be repeated
    with WorkStore("helper") as store:
        items = store.scan(ITEMS, Item).values()
    done = [item.thread for item in items if item.ending and item.ending.how is End.COMPLETED]
    if sorted(done) != sorted(f"github:{repo}#{number}" for repo, number in asked):
        yield f"{len(asked)} requests made {len(items)} items, of which {len(done)} completed"
    said = Counter((repo, number, body == RESULT) for repo, number, body in hub.posted)
    if said != {(*each, is_result): 1 for each in asked for is_result in (False, True)}:
        yield "not every request was acknowledged once and answered once"
    spent = 100 * USD - (await client.agent(agent)).agent.allotment.remaining
    if spent != ITEM_PRICE * len(asked):
        yield f"{len(asked)} items paid {spent} micro-USD"
    for limit in set(hub.violations):
        yield f"the runner broke a limit of GitHub's: {limit}"


async def soak(folder, node, seed, seconds, rate):
    samples, paid, chain = defaultdict(list), load.Measurement(), folder / "chain"
    async with Client(node.url) as client, github_server() as hub:
        workload, agent = await load.set_up(client, SHAPE), await hire(client, folder)
        repos = [hub.repo(name) for name in repository_names(WATCHES)]
        with runner_process(folder, hub) as runner:
            while len({each.path for each in hub.requests}) < 2 and runner.poll() is None:  # noqa: ASYNC110
                await asyncio.sleep(1)
            await asyncio.sleep(2 * POLL_SECONDS)  # what is said before its first reading is old
            before = disk_bytes(chain), disk_bytes(folder / "home")
            payments = signed(workload, int(rate * seconds))
            async with asyncio.TaskGroup() as group:
                pids = {"node": node.process.pid, "runner": runner.pid}
                sampling = group.create_task(sample(pids, samples))
                talking = group.create_task(talk(repos, random.Random(seed), seconds))
                await load.drive(client, payments, paid, 8, rate)
                sampling.cancel()
            asked = talking.result()
            violations = [each async for each in item_faults(client, hub, agent, asked)]
        if paid.refused:
            violations.append(f"payments were refused: {dict(paid.refused)}")
        await load.check_budgets(client, workload)
    if (ending := node.stop()) != (0, ""):
        violations.append(f"the node ended with {ending}")

    click.echo(f"{paid.paid:,} payments and {len(asked)} items in {paid.seconds / 60:.1f} minutes")
    click.echo(
        f"disk: {(disk_bytes(chain) - before[0]) / paid.paid:.0f} bytes a payment, "
        f"{(disk_bytes(folder / 'home') - before[1]) / len(asked) / 1000:.0f} KB an item"
    )
    for (name, unit), series in samples.items():
        shown = ", ".join(f"{floor:.1f} to {ceiling:.1f}" for floor, ceiling in levels(series))
        click.echo(f"{name}, {unit}: {shown}; {max(series):.1f} at most")
        if not is_flat(series, *((RISE_SHARE, RISE_MB) if unit == "MB" else (0, RISE_DESCRIPTORS))):
            violations.append(f"the {name} grew in {unit}")
    return violations, samples


async def signed(workload, count):
    for _ in range(count // SHAPE.batch):
        yield await asyncio.to_thread(workload.payments, SHAPE.batch), SHAPE.batch


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--seed", type=int, help="Decides what is said, and where.  [default: a new one]")
@click.option("--minutes", type=click.FloatRange(0.2, 150), default=20)
@click.option("--rate", type=click.IntRange(100, 20_000), default=2000, help="Payments a second.")
@click.option("--samples", "csv", type=click.File("w"), help="Write each second's samples here.")
def main(seed, minutes, rate, csv):
    seed = randbelow(1_000_000) if seed is None else seed
    with tempfile.TemporaryDirectory(prefix="sion-soak-") as name:
        folder = Path(name)
        os.environ["SION_HOME"] = str(folder / "home")
        with devnet_process(folder / "chain") as node:
            try:
                violations, samples = uvloop.run(soak(folder, node, seed, 60 * minutes, rate))
            except SionError as error:
                violations, samples = [str(error)], {}
        if violations:
            click.echo("\n".join((folder / "runner.log").read_text().splitlines()[-5:]))
    if csv:
        for row in (map(" ".join, samples), *zip(*samples.values(), strict=False)):
            click.echo(",".join(map(str, row)), csv)
    end_with(seed, violations)


if __name__ == "__main__":
    main()
