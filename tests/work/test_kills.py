"""The runner is killed at each of its writes in turn, and another finishes what it left."""

import asyncio
import itertools
import multiprocessing
import os
import random
import signal

import pytest
import uvloop

from sion.agent.messages import PersonMessage
from sion.agent.sessions import SessionStore
from sion.channels.github.channel import open_github
from sion.channels.github.pace import LIFTED
from sion.profiles.runtimes import open_runtimes
from sion.store.records import Records
from sion.work.items import Item
from sion.work.rules import Admission, Mode, Rule, Rules, Watch
from sion.work.runner import Options, open_runner
from sion.work.store import ITEMS, WorkStore
from tests.agent.rigs import pay
from tests.github_server import github_server
from tests.work.rigs import ask, keep_profile, report, verdict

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


@pytest.fixture
def killing(helper, scripted):
    """Before each run, `write(repo)` says what people say. After it, this gives all the items and
    all that was posted, by thread."""

    async def steps(script, write, when):
        chance, assessor = random.Random(f"kills {when}"), scripted(verdict("triage"))
        profile = await keep_profile(helper, scripted(*script))
        with WorkStore("helper") as store:
            store.change_rules(lambda _: RULES)

        async def is_killed(fatal_write=None):
            moment = when or chance.choice(["before", "after"])
            arguments = dict(os.environ) | hub.environment, profile, assessor, fatal_write, moment
            (process := PROCESSES.Process(target=run_once, args=arguments)).start()
            await asyncio.to_thread(process.join)
            assert process.exitcode in (0, -signal.SIGKILL)
            return process.exitcode != 0

        async with github_server(limits=False) as hub:
            repo = hub.repo("acme/app")
            await is_killed()
            for step in itertools.count(1):
                write(repo)
                if not await is_killed(step):
                    break
                if chance.random() < 0.3:  # also while it recovers
                    await is_killed(chance.randint(1, 8))
                await is_killed()
                with WorkStore("helper") as store:
                    items = list(store.scan(ITEMS, Item).values())
                assert all(item.is_active == (not item.ending) for item in items), step
                await _check_sessions(items[-2:])
                yield [(item.state, _posted_for(item, hub)) for item in items]
        assert step > 15

    return steps


async def _check_sessions(items):
    """A restart gives the model no message twice, and refuses it no call as a repeat."""
    async with SessionStore.open() as store:
        for item in items:
            session = await store.read(item.session)
            told = [each for each in session.messages if isinstance(each, PersonMessage)]
            assert len(told) == 1 + sum(each.text != "stop" for each in item.inputs)
            assert all(result.status == "ok" for _, result in session.answered())


def _posted_for(item, hub):
    return [text[:5] for _, number, text in hub.posted if item.thread.endswith(f"#{number}")]


@pytest.mark.parametrize("when", ["before", "after"])
async def test_no_request_or_payment_is_lost_or_repeated(killing, helper, when):
    asked = []

    def write(repo):
        asked.append(repo.open_issue("dana", "A fault", "@sion-helper fix it"))

    async for work in killing([pay("0.01"), report("ready", "Paid.")], write, when):
        assert work == [("completed", ["On it", "Paid."])] * len(asked)
        assert round(20 - await helper.remaining_usd(), 6) == len(asked) / 100


async def test_nor_is_weighed_work_a_question_an_answer_or_a_stop(killing):
    """Each issue is weighed and asked about, and with the next one answered or stopped."""
    numbers = []
    script = [ask(), {"say": "Asked."}, report("ready", "Blue.", when="dana wrote:\n> blue")]
    fates = [("completed", "Blue."), ("stopped", "Stopp")]

    def write(repo):
        if numbers:
            repo.comment(numbers[-1], "dana", "blue" if len(numbers) % 2 else "stop")
        numbers.append(repo.open_issue("dana", "A fault", "It broke.")["number"])

    async for work in killing(script, write, None):
        ended = itertools.islice(itertools.cycle(fates), len(numbers) - 1)
        assert work == [
            *((state, ["I'm t", "Which", last]) for state, last in ended),
            ("waiting for an answer", ["I'm t", "Which"]),
        ]
