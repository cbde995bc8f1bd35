"""Calls to Discord's HTTP API, within its limits."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import aiohttp
from msgspec import Struct, field

import sion
from sion.addresses import http_url
from sion.channels import SendFailed, Setting, Throttled
from sion.channels.adapters import Fatal
from sion.channels.discord.limits import Limits
from sion.channels.rest import Answer, Rest, base_url, unless_refused, well_formed

PATIENCE_SECONDS = 1
"""Enough for the limit on all requests, and for one reaction after another."""
READING_PATIENCE_SECONDS = 30
WAY_IN = "reset the token on the Bot page of the Developer Portal, and set DISCORD_BOT_TOKEN to it"

_USER_AGENT = f"DiscordBot (sion, {sion.__version__})"
_FILE_HOSTS = ("cdn.discordapp.com", "media.discordapp.net")
_WAYS_OUT = {
    403: "give the bot the permissions to view the channel, read its history and send there",
    404: "check the channel's id and DISCORD_API_BASE",
}

T = TypeVar("T")


class _Refusal(Struct):
    message: str = ""
    retry_after: float | None = None
    is_global: bool = field(name="global", default=False)


class Api:
    def __init__(
        self, session: aiohttp.ClientSession, values: Mapping[str, str], setting: Setting
    ) -> None:
        self.token = values["DISCORD_BOT_TOKEN"].removeprefix("Bot ").strip()
        self.rest = Rest(session, "Discord", "DISCORD_API_BASE", WAY_IN, [self.token])
        self.answered_seconds = setting.clock()
        """When the last answer was given, by Discord's clock, which its ids follow."""
        self._base, self._sleep = base_url(values, "DISCORD_API_BASE"), setting.sleep
        self._headers = {"Authorization": f"Bot {self.token}", "User-Agent": _USER_AGENT}
        self._limits = Limits(setting.clock)
        self._turns = WeakValueDictionary[tuple[str, str], asyncio.Lock]()
        self._refused = ""

    async def call(self, method: str, path: str, kind: type[T], **request: Any) -> T:
        return self.rest.decoded(await self.request(method, path, **request), kind)

    async def find(self, path: str, kind: type[T], **request: Any) -> T | None:
        patient = {"patience_seconds": READING_PATIENCE_SECONDS}
        return await unless_refused(self.call("GET", path, kind, **patient, **request))

    async def request(
        self, method: str, path: str, patience_seconds: float = PATIENCE_SECONDS, **request: Any
    ) -> Answer:
        # Adding and removing share a bucket, which the first removal would learn by a refusal.
        route = "reactions" if "/reactions/" in path else f"{method} {re.sub('[0-9]+', '', path)}"
        channel, limits = path.split("/")[1], self._limits
        # One at a time, since only an answer tells how much of a bucket is left.
        async with self._turns.setdefault(limits.bucket(route, channel), asyncio.Lock()):
            while wait_seconds := limits.wait_seconds(route, channel):
                if wait_seconds > patience_seconds:
                    raise Throttled(f"Discord takes no more for {wait_seconds:.0f} s", wait_seconds)
                await self._sleep(wait_seconds)
            if self._refused:
                raise Fatal(self._refused)
            limits.spend()
            url = self._base / path
            answer = await self.rest.exchange(method, url, headers=self._headers, **request)
            limits.note(route, channel, answer.status, answer.headers)
        with suppress(ValueError, OverflowError):
            self.answered_seconds = parsedate_to_datetime(
                answer.headers.get("Date", "")
            ).timestamp()
        if 200 <= answer.status < 300:
            return answer
        refusal = well_formed(answer.body, _Refusal) or _Refusal()
        way_out = _WAYS_OUT.get(answer.status, "")
        error = self.rest.failure(answer, refusal.message, way_out, refusal.retry_after)
        if isinstance(error, Throttled):
            bucket = None if refusal.is_global else limits.bucket(route, channel)
            limits.pause(bucket, error.wait_seconds)
        elif isinstance(error, Fatal):
            self._refused = str(error)
        raise error

    async def file(self, address: str, bytes_max: int) -> bytes:
        url = http_url(address)
        is_discords = url.scheme == "https" and url.host in _FILE_HOSTS
        if not (is_discords or url.origin() == self._base.origin()):
            raise SendFailed("it is not a file that Discord keeps", final=True)
        return await self.rest.file(url, bytes_max)
