import asyncio
from contextlib import AsyncExitStack

import pytest

from sion.channels import Setting, service
from tests.telegram_server import DANA, FORUM, GROUP, telegram_server


class Rig:
    """A channel on the stand-in, whose clock is an hour behind, and what it has given."""

    def __init__(self, stack):
        self.now = 1_800_000_000.0
        self.watches = [f"telegram:{chat}" for chat in (GROUP, FORUM, DANA["id"])]
        self.cursors, self.troubles, self.events = {}, {}, []
        self.awake, self.asleep = asyncio.Event(), asyncio.Event()
        self.awake.set()
        self._stack = stack

    async def sleep(self, seconds):
        end = self.now + seconds
        if seconds > 1:
            self.asleep.set()
            await self.awake.wait()
        self.now = max(self.now, end)

    async def restart(self):
        setting = Setting(dict(self.cursors), lambda: self.now, self.sleep)
        opening = service("telegram").open_channel(setting)
        self.channel = await self._stack.enter_async_context(opening)

    async def take(self, reading):
        self.events += reading.events
        self.cursors |= reading.cursors
        self.troubles = {k: v for k, v in (self.troubles | reading.troubles).items() if v}

    async def poll(self, after=30):
        self.now += after
        self.events = []
        await self.channel.poll(self.watches, self.take, 30)
        return self.events

    async def texts(self, after=30):
        return [event.text for event in await self.poll(after)]


@pytest.fixture
async def rig(monkeypatch):
    """A group, a forum and a direct chat are watched."""
    async with AsyncExitStack() as stack:
        rig = Rig(stack)
        serving = telegram_server(lambda: rig.now - 3600, monkeypatch)
        rig.telegram = await stack.enter_async_context(serving)
        await rig.restart()
        await rig.poll()
        yield rig


@pytest.fixture
def telegram(rig):
    return rig.telegram
