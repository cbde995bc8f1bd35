"""The runner is killed at each of its writes in turn, and another finishes what it left."""

import asyncio
import itertools
import multiprocessing
import os
import random
import signal
from collections import Counter

import pytest
import uvloop

from sion.channels.github.channel import open_github
from sion.channels.github.pace import LIFTED
from sion.profiles.runtimes import open_runtimes
from sion.store.records import Records
from sion.work.items import End, Item
from sion.work.rules import Admission, Mode, Rule, Rules, Watch
from sion.work.runner import Options, open_runner
from sion.work.store import ITEMS, WorkStore
from tests.agent.rigs import pay
from tests.github_server import github_server
from tests.work.rigs import keep_profile, report, verdict

# Forked from a process that has imported all this, a runner starts in milliseconds.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload([__name__, "sion.work.github_tools"])

WATCH = Watch(("dana",), listed_unaddressed=Admission.INFERRED)
RULES = Rules(Mode.AUTO, {"triage": Rule("Look into faults.")}, {"github:acme/app": WATCH})


def run_once(environment, profile, assessor, fatal_write, when):
    """Each store of the runner's is a `Records`, so this counts sessions' and journals' too."""
    os.environ.update(environment)
    write, numbers = Records.write, itertools.count(1)

    def write_or_die(records, writer):
        is_fatal = next(numbers) == fatal_write
        result = None if is_fatal and when == "before" else write(records, writer)
        if is_fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    async def once():
        options = Options(2, 30, (assessor,), lambda _, setting: open_github(setting, LIFTED))
        async with (
            open_runtimes() as runtimes,
            open_runner(await runtimes.of(profile), profile, lambda _: None, options) as runner,
        ):
            await runner.once()

    Records.write = write_or_die
    uvloop.run(once())


@pytest.mark.parametrize("when", ["before", "after"])
async def test_nothing_is_lost_or_repeated(helper, scripted, when):
    chance, assessor = random.Random(f"kills {when}"), scripted(verdict("triage"))
    profile = await keep_profile(helper, scripted(pay("0.01"), report("ready", "Paid.")))
    with WorkStore("helper") as store:
        store.change_rules(lambda _: RULES)

    async def is_killed(fatal_write=None):
        arguments = dict(os.environ) | hub.environment, profile, assessor, fatal_write, when
        (process := PROCESSES.Process(target=run_once, args=arguments)).start()
        await asyncio.to_thread(process.join)
        assert process.exitcode in (0, -signal.SIGKILL)
        return process.exitcode != 0

    async with github_server(limits=False) as hub:
        repo, asked = hub.repo("acme/app"), []
        await is_killed()
        for step in itertools.count(1):
            asked.append(repo.open_issue("dana", "A fault", "@sion-helper fix it")["number"])
            if not await is_killed(step):
                break
            if chance.random() < 0.3:  # also while it recovers
                await is_killed(chance.randint(1, 8))
            await is_killed()

            with WorkStore("helper") as store:
                items = list(store.scan(ITEMS, Item).values())
            assert [item.thread for item in items] == [f"github:acme/app#{n}" for n in asked], step
            assert (items[-1].state, items[-1].is_active) == (End.COMPLETED, False), step
            said = Counter((number, text == "Paid.") for _, number, text in hub.posted)
            assert said == dict.fromkeys(itertools.product(asked, (False, True)), 1), step
            assert round(20 - await helper.remaining_usd(), 6) == len(asked) / 100, step
    assert step > 15
