"""What a chat sees while a turn runs: that the agent types, and the reply so far."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sion.agent.events import Event
from sion.channels.accounts import post_key
from sion.channels.adapters import Ability
from sion.channels.messages import Address
from sion.chat.bridge.outbox import Outbox
from sion.chat.bridge.station import Station, with_grace
from sion.chat.bridge.store import PREVIEWS

TYPING_SECONDS = 4
PREVIEW_SECONDS = 1


class Previews:
    """By conversation, the half-written post that its next reply replaces."""

    def __init__(self, station: Station, stored: dict[str, str]) -> None:
        self._store, self._shown = station.store, stored

    def get(self, conversation: str) -> str | None:
        return self._shown.get(conversation)

    async def keep(self, conversation: str, shown: str | None) -> None:
        if shown is not None and shown != self.get(conversation):
            self._shown[conversation] = shown
            self._store.put_for(PREVIEWS, conversation, shown)
            await self._store.commit()

    def take(self, conversation: str) -> str | None:
        if conversation in self._shown:
            self._store.put_for(PREVIEWS, conversation, None)
        return self._shown.pop(conversation, None)


class Showing:
    def __init__(
        self, station: Station, outbox: Outbox, previews: Previews, address: Address, number: int
    ) -> None:
        self._station, self._outbox, self._previews = station, outbox, previews
        self._address = address
        self._key = post_key(station.store.id, number, "preview")
        self._text = ""
        self._has_grown = asyncio.Event()

    def on_text(self, piece: str) -> None:
        # Only the first chunk is shown, and its Markdown may be longer than what it renders to.
        if len(self._text) < 2 * self._station.account.messenger.limit.size_max:
            self._text += piece
            self._has_grown.set()

    def on_event(self, _: Event) -> None:
        self._text = ""

    @asynccontextmanager
    async def shown(self) -> AsyncIterator[None]:
        station = self._station
        steps = {Ability.TYPING: self._keep_typing, Ability.STREAMING: self._keep_previewing}
        able = (step for ability, step in steps.items() if station.account.can(ability))
        tasks = [task for step in able if (task := station.start(step()))]
        try:
            yield
        finally:
            for task in tasks:
                if not task.cancelling():  # as it is when the whole bridge stops
                    task.cancel()
            if tasks:
                await asyncio.wait(tasks)

    async def _keep_typing(self) -> None:
        while True:
            if not self._outbox.is_paused:
                await self._station.account.typing(self._address)
            await self._station.setting.sleep(TYPING_SECONDS)

    async def _keep_previewing(self) -> None:
        while True:
            await self._has_grown.wait()
            await self._station.setting.sleep(PREVIEW_SECONDS)
            # It must not overtake an earlier reply.
            if not (self._outbox.is_paused or self._outbox.unsent_in(self._address.chat)):
                self._has_grown.clear()
                if self._text.strip():
                    await with_grace(self._preview(self._text))

    async def _preview(self, text: str) -> None:
        conversation = self._station.conversation(self._address)
        shown = self._previews.get(conversation)
        shown = await self._station.account.preview(self._address, text, self._key, shown)
        await self._previews.keep(conversation, shown)
