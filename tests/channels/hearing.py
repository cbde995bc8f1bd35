"""An account that a test starts, stops and listens to, with no bridge before it."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

from sion.channels import Setting
from sion.channels.accounts import Accounts, post_key


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.002)


class Agent:
    def __init__(self, name, rig):
        self.name, self.rig, self.troubles = name, rig, []
        self.chats = list(filter(None, (rig.chat, rig.direct)))
        self._stack, self._position = AsyncExitStack(), None

    async def open(self):
        await self.stop()
        setting = Setting({}, self.rig.time.clock, self.rig.time.sleep)
        accounts = await self._stack.enter_async_context(Accounts(setting))
        self.account = await accounts.of(self.name)

    async def start(self):
        """As a new process. Returns what it finds waiting."""
        await self.open()
        reading = self.account.listener.reader(self._position, self.chats)
        self.reader = self._stack.enter_context(reading)
        return await self._read(lambda batch, _: batch.is_last and not batch.trouble)

    async def stop(self):
        await self._stack.aclose()

    async def hear(self, last):
        """All that comes before the message whose text is `last`."""
        messages = await self._read(lambda _, heard: any(each.text == last for each in heard))
        return [each for each in messages if each.text != last]

    async def heard(self):
        """All that was said so far."""
        await self.rig.say(last := f"over {self.rig.time.clock()}", addressed=False)
        return await self.hear(last)

    async def post(self, address, markdown, key="reply", preview=None):
        for index, chunk in enumerate(await self.account.chunks(markdown)):
            shown = None if index else preview
            await self.account.post(address, chunk, post_key(key, index), shown, 600)

    async def preview(self, address, markdown, shown=None):
        await self.rig.time.sleep(1)
        return await self.account.preview(address, markdown, post_key("reply", 0), shown)

    async def _read(self, is_enough):
        messages = []
        async with asyncio.timeout(30):
            while True:
                batch = await self.reader.next()
                messages += batch.messages
                self._position = batch.position or self._position
                self.troubles += filter(None, [batch.trouble])
                if is_enough(batch, messages):
                    return messages


@asynccontextmanager
async def listening_agent(name, rig, monkeypatch):
    for variable, value in rig.environment.items():
        monkeypatch.setenv(variable, value)
    agent = Agent(name, rig)
    try:
        assert await agent.start() == []
        yield agent
    finally:
        await agent.stop()


def texts(messages):
    return [message.text for message in messages]
