import asyncio
from contextlib import AsyncExitStack

import pytest

from sion.channels import Setting
from sion.channels.github.channel import open_github
from tests.github_server import github_server


class Rig:
    """A channel on the stand-in, whose clock is an hour ahead, and what it has given."""

    def __init__(self, stack):
        self.now = 1_800_000_000.0
        self.watches = ["github:acme/app"]
        self.cursors, self.troubles, self.seen, self.events = {}, {}, {}, []
        self.readings = []
        self._stack = stack

    async def sleep(self, seconds):
        end = self.now + seconds
        await asyncio.sleep(0)
        self.now = max(self.now, end)

    async def restart(self, limits=None):
        setting = Setting(dict(self.cursors), lambda: self.now, self.sleep)
        self.channel = await self._stack.enter_async_context(open_github(setting, limits))

    async def take(self, reading):
        self.readings.append(reading)
        for event in reading.events:
            if event.id not in self.seen or event.addressed > self.seen[event.id]:
                self.seen[event.id] = event.addressed
                self.events.append(event)
        self.cursors |= reading.cursors
        self.troubles = {k: v for k, v in (self.troubles | reading.troubles).items() if v}

    async def poll(self, after=30):
        """The new events. `hub.requests` is left with this poll's."""
        self.now += after
        self.events = []
        self.hub.requests.clear()
        await self.channel.poll(self.watches, self.take, 30)
        return self.events

    async def watch(self, count):
        repos = [self.hub.repo(f"acme/app-{number}") for number in range(count)]
        self.watches = [f"github:{repo.name}" for repo in repos]
        await self.poll()
        return repos


@pytest.fixture
async def rig(monkeypatch):
    """acme/app is watched, and has an issue from before that."""
    async with AsyncExitStack() as stack:
        rig = Rig(stack)
        rig.hub = await stack.enter_async_context(github_server(lambda: rig.now + 3600))
        monkeypatch.delenv("SION_GITHUB_LOGIN", raising=False)
        for name, value in rig.hub.environment.items():
            monkeypatch.setenv(name, value)
        rig.repo = rig.hub.repo("acme/app")
        rig.repo.open_issue("erin", "Login fails", "@sion-helper it gives 500")
        await rig.restart()
        await rig.poll()
        yield rig
        assert rig.hub.violations == []
