"""The real runner, runtime and node over a made-up chat, on a clock that the test moves."""

import itertools
import json
from contextlib import asynccontextmanager
from dataclasses import replace

import msgspec

from sion.agent import Level, Settings
from sion.channels import Author, Event, Reading
from sion.profiles.runtimes import open_runtimes
from sion.profiles.store import Profile, Profiles
from sion.work import orders
from sion.work.items import Decision, Item
from sion.work.rules import Admission, Mode, Rule, Rules, Watch
from sion.work.runner import Options, open_runner
from sion.work.store import DECISIONS, ITEMS, WorkStore

WATCH = "telegram:-100"
LISTS = Watch(("dana",), ("lint[bot]",), listed_unaddressed=Admission.INFERRED)
RULES = Rules(Mode.AUTO, {"triage": Rule("Look into faults.")}, {WATCH: LISTS})


def report(state, summary="So it stands.", **conditions):
    return {"call": "work_report", "input": {"state": state, "summary": summary}, **conditions}


def ask(question="Which one?", **more):
    return {"call": "work_ask", "input": {"question": question, **more}}


def verdict(*rules, title="Look at it", **conditions):
    said = {"accept": bool(rules), "rules": rules, "title": title, "why": "a fault"}
    return {"say": json.dumps(said), **conditions}


async def keep_profile(helper, model, level=Level.L6, **settings):
    profile = Profile(
        name="helper",
        wallet="helper",
        agent=helper.agent.hex(),
        chain=(await helper.client.status()).chain,
        node=helper.client.url,
        devnet=True,
        lineage=(helper.agent.hex(),),
        settings=Settings(models=(model,), level=level, **settings),
    )
    Profiles().save(profile, overwrite=True)
    return profile


class Chat:
    """A channel that gives every event again at each poll."""

    def __init__(self):
        self.events, self.sent, self.failures, self.unsure = [], [], [], []
        self._numbers = itertools.count(1)

    def says(self, name, text, *, thread=1, addressed=True, **more):
        author = Author(name, (name,), name.endswith("[bot]"))
        identifier = f"{WATCH}/{next(self._numbers)}"
        event = Event(identifier, WATCH, f"{WATCH}/{thread}", author, text, addressed, 0, **more)
        self.events.append(event)
        return event

    async def poll(self, watches, take, every_seconds, *, stays):
        await take(Reading(self.events))

    async def send(self, address, text, *, key, unsure_since=None):
        self.unsure.append(unsure_since)
        if self.failures and (failure := self.failures.pop(0)):
            raise failure
        self.sent.append(text)


class Desk:
    def __init__(self, helper, scripted):
        self.helper, self.scripted = helper, scripted
        self.chat, self.lines, self.now = Chat(), [], 1_000_000.0
        self.assessor = scripted(verdict("triage"))
        self.set_rules()

    async def hire(self, *script, **settings):
        self.profile = await keep_profile(self.helper, self.scripted(*script), **settings)

    def set_rules(self, **changes):
        with WorkStore("helper") as store:
            store.change_rules(lambda _: msgspec.structs.replace(RULES, **changes))

    @asynccontextmanager
    async def runner(self, slots=2, **runtime_changes):
        @asynccontextmanager
        async def open_channel(*_):
            yield self.chat

        async with open_runtimes() as runtimes:
            runtime = await runtimes.of(self.profile)
            runtime = replace(runtime, clock=lambda: self.now, **runtime_changes)
            options = Options(slots, 30, (self.assessor,), open_channel)
            async with open_runner(runtime, self.profile, self.lines.append, options) as runner:
                yield runner

    async def once(self, slots=2):
        """Returns the lines that it printed."""
        start = len(self.lines)
        async with self.runner(slots) as runner:
            await runner.once()
        return self.lines[start:]

    async def order(self, kind, item="w1", **more):
        with WorkStore("helper") as store:
            await orders.place(store, orders.Order(kind, item, "cli:ann", self.now, **more))

    @property
    def items(self):
        with WorkStore("helper") as store:
            return list(store.scan(ITEMS, Item).values())

    @property
    def states(self):
        return [item.state for item in self.items]

    @property
    def decisions(self):
        with WorkStore("helper") as store:
            return list(store.scan(DECISIONS, Decision).values())
