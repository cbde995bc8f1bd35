"""Slack's Web API, whose refusals come with status 200, and its hosts for files."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from io import BytesIO
from typing import TypeVar

import aiohttp
from msgspec import Struct
from yarl import URL

from sion.addresses import UrlRefused, http_url
from sion.channels import ChannelError, SendFailed
from sion.channels.adapters import Fatal
from sion.channels.rest import FILE_SECONDS_MAX, Answer, Rest, base_url

BOT_TOKEN, APP_TOKEN = "SLACK_BOT_TOKEN", "SLACK_APP_TOKEN"

_TOKENS = {
    BOT_TOKEN: ("xoxb-", "the Bot User OAuth Token from the app's page OAuth & Permissions"),
    APP_TOKEN: ("xapp-", "an app-level token with connections:write from its Basic Information"),
}
_BAD_TOKEN = (
    "invalid_auth",
    "not_authed",
    "account_inactive",
    "token_revoked",
    "token_expired",
    "not_allowed_token_type",
)
_PASSING = ("internal_error", "fatal_error", "service_unavailable", "request_timeout")
_WAYS_OUT = {
    "not_in_channel": "invite the app there with /invite",
    "channel_not_found": "check the chat's id, and invite the app there with /invite",
    "missing_scope": "give the app the scopes of its manifest, and install it again",
}

T = TypeVar("T")


class Refused(SendFailed):
    def __init__(self, message: str, code: str) -> None:
        super().__init__(message, final=True)
        self.code = code


class Outcome(Struct):
    ok: bool
    error: str = ""


class Api:
    def __init__(self, session: aiohttp.ClientSession, values: Mapping[str, str]) -> None:
        for variable, (prefix, _) in _TOKENS.items():
            if not values[variable].startswith(prefix):
                raise Fatal(f"{variable} does not start with {prefix}; {_way_in(variable)}")
        self._base, self._values = base_url(values, "SLACK_API_BASE"), values
        secrets = [values[variable] for variable in _TOKENS]
        self.rest = Rest(session, "Slack", "SLACK_API_BASE", _way_in(BOT_TOKEN), secrets)

    async def call(
        self, method: str, kind: type[T], token: str = BOT_TOKEN, /, **arguments: object
    ) -> T:
        """Empty arguments are left out. They go as a form, which every method takes."""
        form = {name: str(value) for name, value in arguments.items() if value}
        answer = await self.rest.exchange(
            "POST", self._base / method, data=form, headers=self._authorization(token)
        )
        if answer.status != 200:
            raise self.rest.failure(answer, way_out=_way_in(token) * (answer.status == 401))
        if not (outcome := self.rest.decoded(answer, Outcome)).ok:
            raise self._failure(answer, outcome.error, token)
        return self.rest.decoded(answer, kind)

    async def get_file(self, url: str, bytes_max: int) -> bytes:
        way_out, headers = _WAYS_OUT["missing_scope"], self._authorization(BOT_TOKEN)
        return await self.rest.file(self._own(url), bytes_max, way_out, headers=headers)

    async def put_file(self, url: str, content: bytes) -> None:
        answer = await self.rest.exchange(
            "POST", self._own(url), seconds=FILE_SECONDS_MAX, data=BytesIO(content)
        )
        if answer.status != 200:
            raise SendFailed(f"Slack answered {answer.status} to the file's upload")

    def _authorization(self, token: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {self._values[token]}"}

    def _own(self, text: str) -> URL:
        """A file that is only linked from Slack has another site's URL."""
        with suppress(UrlRefused):
            url = http_url(text)
            is_beneath = url.scheme == "https" and url.host == f"files.{self._base.host}"
            if is_beneath or url.origin() == self._base.origin():
                return url
        raise SendFailed("the file is not kept at Slack", final=True)

    def _failure(self, answer: Answer, code: str, token: str) -> ChannelError:
        said = self.rest.scrubbed(code)
        if code in _BAD_TOKEN or (token, code) == (APP_TOKEN, "missing_scope"):
            return Fatal(f"Slack refused {token} ({said}); {_way_in(token)}")
        if code in ("ratelimited", "rate_limited"):
            return self.rest.failure(replace(answer, status=429))
        if code in _PASSING:
            return SendFailed(f"Slack failed ({said})", in_doubt=True)
        way_out = f"; {_WAYS_OUT[code]}" if code in _WAYS_OUT else ""
        return Refused(f"Slack refused it ({said}){way_out}", code)


def _way_in(variable: str) -> str:
    return f"set {variable} to {_TOKENS[variable][1]}"
