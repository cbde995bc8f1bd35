"""Marks on people's messages, set beside the work and in order for each message."""

import asyncio
from contextlib import suppress

from sion.channels.adapters import Ability, Mark
from sion.channels.messages import Message
from sion.chat.bridge.station import Station

REACTING_MAX = 8
WANTED_MAX = 4096
SECONDS_MAX = 10


class Reactions:
    def __init__(self, station: Station) -> None:
        self._station = station
        self._wanted: dict[tuple[str, str], Mark] = {}
        self._turns = asyncio.Semaphore(REACTING_MAX)

    def mark(self, message: Message, mark: Mark) -> None:
        """In place of one that has not been set yet."""
        key = message.address.chat, message.id
        if key not in self._wanted:
            if len(self._wanted) >= WANTED_MAX or not self._station.account.can(Ability.REACTIONS):
                return
            self._station.start(self._set(key, message))
        self._wanted[key] = mark

    async def _set(self, key: tuple[str, str], message: Message) -> None:
        async with self._turns:
            shown = None
            while shown != (shown := self._wanted[key]):
                with suppress(TimeoutError):
                    async with asyncio.timeout(SECONDS_MAX):
                        await self._station.account.react(message, shown)
            del self._wanted[key]
