"""The channel: polls and sends over one client."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

from sion.channels import Setting, Take
from sion.channels.telegram.api import Api, open_api
from sion.channels.telegram.polling import Poller
from sion.channels.telegram.sending import Sender


class Telegram:
    def __init__(self, api: Api, setting: Setting) -> None:
        self._poller = Poller(api, setting)
        self._sender = Sender(api, setting, self._poller.moved)

    async def poll(self, watches: Collection[str], take: Take, every_seconds: float) -> None:
        await self._poller.poll(watches, take, every_seconds)

    async def send(self, address: str, text: str, *, unsure_since: float | None = None) -> None:
        """A bot cannot read what it has posted, so a send of unknown outcome is repeated."""
        await self._sender.send(address, text)


@asynccontextmanager
async def open_telegram(setting: Setting) -> AsyncIterator[Telegram]:
    async with open_api() as api:
        yield Telegram(api, setting)
