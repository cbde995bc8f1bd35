"""A project of a real agent on a real node, on a clock that the test moves."""

import json
from contextlib import asynccontextmanager

from sion.agent import Audience
from sion.client import USD, Client, CommitLog, OpenLog
from sion.profiles.runtimes import open_runtimes
from sion.work.projects import CheckIns, sessions
from sion.work.projects.accounts import Account, open_store
from sion.work.projects.project import Entry, Project
from sion.work.projects.store import LOG_ENTRIES_MAX, ProjectStore
from sion.work.schedules.scheduler import open_scheduler
from sion.work.schedules.store import ScheduleStore
from tests.work.rigs import keep_profile

KEY = "helper/launch"
DAY = 86_400


class Venture:
    """Each step opens the stores anew, as a command would."""

    def __init__(self, helper, scripted, folder, monkeypatch):
        self.helper, self.scripted, self.path = helper, scripted, folder / "out" / "reports"
        self.now, self.lines = 1_800_000_000.0, []
        self.faults, self.submitted = [], 0
        submit = Client.submit

        async def faulty(client, signed):
            is_memory = isinstance(signed.transactions[0].operation, OpenLog | CommitLog)
            if client is not helper.client and not is_memory:
                self.submitted += 1
                if self.faults:
                    await self.faults.pop(0)(lambda: submit(client, signed))
            return await submit(client, signed)

        monkeypatch.setattr(Client, "submit", faulty)

    async def hire(self, *script, **settings):
        await keep_profile(self.helper, self.scripted(*script), **settings)

    def start(self, usd=8, **fields):
        named = {"profile": "helper", "name": "launch", "goal": "Launch it.", "budget": usd * USD}
        timed = {"started_seconds": self.now, "check_in_seconds": DAY}
        with ProjectStore() as store:
            store.start(Project(**named | timed | {"target": f"file:{self.path}"} | fields))

    @asynccontextmanager
    async def opened(self):
        async with open_runtimes() as self.runtimes, open_store() as store:
            self.account = Account(KEY, store, self.runtimes.shared.store, lambda: self.now)
            yield self.account

    async def session(self, steer=None):
        """Within `opened`."""
        audience = Audience(self.helper.listen)
        async with sessions.begin(self.account, self.runtimes, audience, steer) as (held, task):
            return await held.run(task)

    async def work(self, *script, steer=None, **settings):
        await self.hire(*script, **settings)
        self.helper.lines.clear()
        async with self.opened():
            return await self.session(steer)

    async def tick(self, later=0):
        self.now += later
        others, say = {"check-in": CheckIns}, self.lines.append
        with ScheduleStore() as kept:
            async with (
                open_runtimes() as runtimes,
                open_scheduler(kept, runtimes, others, say, lambda: self.now) as running,
            ):
                await running.run_once()

    async def change(self, changer):
        async with self.opened() as account:
            return await account.change(changer)

    async def note(self, what, usd=0):
        await self.change(lambda book: book.add(Entry(self.now, "note", what, "ann", usd * USD)))

    async def move(self, state):
        await self.change(lambda book: book.move(state, "ann", self.now))

    async def log(self, kind):
        entries = await self.change(lambda book: book.latest(LOG_ENTRIES_MAX))
        return [entry.what for entry in entries if entry.kind == kind]

    async def money(self):
        """In USD: what the project has spent, what it holds, and what the ledger has paid."""
        project = await self.change(lambda book: book.project)
        return project.spent / USD, project.held / USD, 20 - await self.helper.remaining_usd()

    @property
    def reports(self):
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        return [json.loads(line)["said"] for line in lines]
