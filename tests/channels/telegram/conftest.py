import asyncio
from contextlib import AsyncExitStack

import pytest

from sion.channels import Setting
from sion.channels.accounts import Accounts
from sion.channels.watching import MessengerChannel
from tests.telegram_server import GROUP, telegram_server


class Bot:
    """An account on the stand-in, whose clock is an hour behind. A sleep moves both at once."""

    def __init__(self, stack):
        self.now, self.slept, self.troubles = 1_800_000_000.0, [], []
        self.chats, self.position = [str(GROUP)], None
        self.awake, self.asleep = asyncio.Event(), asyncio.Event()
        self.awake.set()
        self._stack = stack

    async def sleep(self, seconds):
        end = self.now + seconds
        self.slept.append(seconds)
        if seconds > 1:
            self.asleep.set()
            await self.awake.wait()
        await asyncio.sleep(0)
        self.now = max(self.now, end)

    async def restart(self):
        await self._stack.aclose()
        setting = Setting({}, lambda: self.now, self.sleep)
        self.account = await (await self._stack.enter_async_context(Accounts(setting))).of(
            "telegram"
        )
        self.channel = MessengerChannel(self.account, setting)

    async def send(self, chat, text):
        await self.channel.send(f"telegram:{chat}", text, key="key")

    async def hear(self, count=0):
        """Until it has caught up, and has so many messages."""
        messages = []
        async with asyncio.timeout(30):
            with self.account.listener.reader(self.position, self.chats) as reader:
                while True:
                    batch = await reader.next()
                    messages += batch.messages
                    self.position = batch.position
                    self.troubles += filter(None, [batch.trouble])
                    if batch.is_last and not batch.trouble and len(messages) >= count:
                        return messages

    async def backlog(self):
        """What a new process finds."""
        await self.restart()
        messages = await self.hear()
        await self.restart()
        return messages

    async def texts(self):
        return [message.text for message in await self.backlog()]


@pytest.fixture
async def bot(monkeypatch):
    """It has listened once, and does not now."""
    bot = Bot(stack := AsyncExitStack())
    async with telegram_server(lambda: bot.now - 3600, monkeypatch) as bot.telegram, stack:
        await bot.backlog()
        yield bot


@pytest.fixture
def telegram(bot):
    return bot.telegram
