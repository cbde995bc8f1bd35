"""The channel: polls, sends and webhooks over one client, which the agent's tools share."""

from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager

from aiohttp import web

from sion.channels import Setting, Take
from sion.channels.github.api import Api, open_api
from sion.channels.github.events import Events
from sion.channels.github.pace import GitHubError, Limits
from sion.channels.github.polling import Poll, Watched
from sion.channels.github.sending import Sender
from sion.channels.github.webhooks import Receiver


class GitHub:
    def __init__(self, api: Api, setting: Setting) -> None:
        self.api = api
        self._watched = Watched(setting.cursors)
        self._sender = Sender(api, setting)
        self._made_events: Events | None = None

    async def poll(
        self, watches: Collection[str], take: Take, every_seconds: float, *, stays: bool = False
    ) -> None:
        self._sender.take = take
        try:
            events = await self._events()
        except GitHubError as error:
            hint = "; for an app's token, set SION_GITHUB_LOGIN" if error.status == 403 else ""
            await self._watched.tell(take, f"{error}{hint}")
        else:
            await Poll(self.api, events, self._watched, take, every_seconds).run(watches)

    async def send(
        self, address: str, text: str, *, key: str = "", unsure_since: float | None = None
    ) -> None:
        await self._sender.send(address, text, unsure_since)

    def webhook_app(
        self, secret: str, watches: Callable[[], Collection[str]], take: Take
    ) -> web.Application:
        return Receiver(self.api, self._events, self._watched, secret, watches, take).app()

    async def _events(self) -> Events:
        login = await self.api.login()
        self._made_events = self._made_events or Events(self.api, login)
        return self._made_events


@asynccontextmanager
async def open_github(setting: Setting, limits: Limits | None = None) -> AsyncIterator[GitHub]:
    async with open_api(setting, limits or Limits()) as api:
        yield GitHub(api, setting)
