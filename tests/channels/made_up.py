"""A messenger in memory, for what is done alike for all. A sleep moves its clock at once."""

import asyncio
from dataclasses import replace

from sion.channels import Author
from sion.channels.adapters import Ability, Adapter
from sion.channels.markup import Markup
from sion.channels.messages import Address, Message
from sion.channels.splitting import Limit
from sion.channels.telegram import MESSENGER

MADE_UP = replace(MESSENGER, abilities=Ability.HISTORY, markup=Markup(), limit=Limit(10), rates=())
DANA = Author("Dana", ("7",))


def message(text, chat="1", **more):
    """Its text is its id."""
    fields = {"id": text, "address": Address(chat), "author": DANA, "at_seconds": 0} | more
    return Message(text=text, **fields)


class MadeUp(Adapter):
    def __init__(self):
        self.now, self.slept, self.history, self.keys = 0.0, [], [], []
        self.faults = []
        """For the next connections: an error, and for how many seconds they last before it."""
        self.inlet, self.is_connected = None, asyncio.Event()

    def clock(self):
        return self.now

    async def sleep(self, seconds):
        self.slept.append(seconds)
        self.now += seconds
        await asyncio.sleep(0)

    async def identify(self):
        return "agent"

    async def listen(self, inlet):
        if self.faults:
            error, seconds = self.faults.pop(0)
            self.now += seconds
            raise error
        await inlet.take(self.history, b"cursor")
        self.inlet = inlet
        inlet.caught_up()
        self.is_connected.set()
        try:
            await asyncio.Future()
        finally:
            self.is_connected.clear()

    async def post(self, address, chunk, key, preview=None):
        self.keys.append(key)
