"""Calls to the Bot API. The token is in every URL, so no library's error is passed on."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import TypeVar

import aiohttp
import msgspec
from msgspec import Raw, Struct
from yarl import URL

from sion.addresses import UrlRefused, http_url, is_loopback
from sion.agent.vault import credential
from sion.channels import ChannelError
from sion.text import clipped, printable

T = TypeVar("T")

API_DEFAULT = "https://api.telegram.org"
ANSWER_BYTES_MAX = 32 << 20
ANSWER_SECONDS_MAX = 15

_UNEXPECTED = "the answer is not what Telegram's Bot API gives; check TELEGRAM_API_BASE"
_WAYS_OUT = {
    401: "put the token that @BotFather gives in TELEGRAM_BOT_TOKEN, and start sion again",
    403: "add the bot to the chat and let it write, or have the person start or unblock it",
    404: "check TELEGRAM_BOT_TOKEN and TELEGRAM_API_BASE",
    409: "another poller or a webhook reads this bot, so stop that or use another bot",
}


class Parameters(Struct, frozen=True):
    retry_after: int = 0
    migrate_to_chat_id: int | None = None


class _Answer(Struct, frozen=True):
    ok: bool
    result: Raw = Raw(b"null")
    description: str = ""
    parameters: Parameters = Parameters()


class TelegramError(ChannelError):
    def __init__(
        self,
        message: str,
        status: int = 0,
        parameters: Parameters | None = None,
        *,
        was_sent: bool = True,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.parameters = parameters or Parameters()
        self.in_doubt = was_sent and not 400 <= status < 500
        """The call may have had its effect."""


class Api:
    def __init__(self, session: aiohttp.ClientSession, base: URL, token: str) -> None:
        self.answered_seconds: float | None = None
        """When the latest answer was given, by Telegram's clock."""
        self._session = session
        self._base = base
        self._token = token

    async def call(
        self, method: str, fields: Mapping[str, object], kind: type[T], *, held_seconds: int = 0
    ) -> T:
        """Fields that are None are left out. Telegram may hold the call for `held_seconds`."""
        given = {name: value for name, value in fields.items() if value is not None}
        status, body = await self._exchange(method, given, ANSWER_SECONDS_MAX + held_seconds)
        answer = _Answer(ok=False)
        with suppress(ValueError, RecursionError):
            answer = msgspec.json.decode(body, type=_Answer)
            if answer.ok:
                return msgspec.json.decode(answer.result, type=kind)
        if status < 400:
            raise TelegramError(_UNEXPECTED)
        said = answer.description.replace(self._token.partition(":")[2], "…")
        reason = f" ({printable(clipped(said, 200))})" if said else ""
        way_out = f"; {_WAYS_OUT[status]}" if status in _WAYS_OUT else ""
        message = f"Telegram answered {status}{reason}{way_out}"
        raise TelegramError(message, status, answer.parameters)

    async def _exchange(self, method: str, fields: object, seconds: float) -> tuple[int, bytearray]:
        try:
            async with self._session.post(
                self._base / f"bot{self._token}" / method,
                json=msgspec.to_builtins(fields),
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=seconds),
            ) as response:
                body = bytearray()
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > ANSWER_BYTES_MAX:
                        raise TelegramError(_UNEXPECTED)
        except aiohttp.ClientConnectorError:
            raise TelegramError(
                f"cannot reach {self._base.origin()}; check the network and TELEGRAM_API_BASE",
                was_sent=False,
            ) from None
        except TimeoutError:
            raise TelegramError(f"Telegram gave no answer in {seconds:g} seconds") from None
        except (aiohttp.ClientError, OSError):
            raise TelegramError("Telegram's answer broke off") from None
        with suppress(ValueError, OverflowError):
            date = response.headers.get("Date", "")
            self.answered_seconds = parsedate_to_datetime(date).timestamp()
        return response.status, body


@asynccontextmanager
async def open_api() -> AsyncIterator[Api]:
    base, token = _base_url(), await asyncio.to_thread(_token)
    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as session:
        yield Api(session, base, token)


def _base_url() -> URL:
    with suppress(UrlRefused):
        url = http_url(os.environ.get("TELEGRAM_API_BASE", "").strip() or API_DEFAULT)
        if url.scheme == "https" or is_loopback(url.host or ""):
            return url
    raise ChannelError(
        "TELEGRAM_API_BASE must be an https URL with no user name, or an http one on this machine"
    )


def _token() -> str:
    if not (token := credential("TELEGRAM_BOT_TOKEN")):
        raise ChannelError(
            "Telegram needs a bot's token from @BotFather; set TELEGRAM_BOT_TOKEN, or store it "
            "with `sion agent credential add TELEGRAM_BOT_TOKEN`"
        )
    if not re.fullmatch(r"\d+:[\w-]+", token, re.ASCII):
        raise ChannelError(
            "TELEGRAM_BOT_TOKEN is not digits, a colon and a key; copy it again from @BotFather"
        )
    return token
