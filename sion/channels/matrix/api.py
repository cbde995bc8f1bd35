"""Calls to a homeserver's client-server API."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar
from urllib.parse import quote

import aiohttp
from msgspec import Struct
from yarl import URL

from sion.addresses import http_url
from sion.channels import SendFailed
from sion.channels.rest import FILE_SECONDS_MAX, Answer, Rest, base_url, unless_refused, well_formed

_WAY_IN = "log in as the agent's account again, and set MATRIX_ACCESS_TOKEN to the new token"
_WAYS_OUT = {
    403: "the agent's account must be in the room, with the right to do that there",
    413: "the homeserver takes nothing so large",
}

T = TypeVar("T")


class _Refusal(Struct):
    errcode: str = ""
    error: str = ""
    retry_after_ms: float | None = None


class Api:
    def __init__(self, session: aiohttp.ClientSession, values: Mapping[str, str]) -> None:
        token = values["MATRIX_ACCESS_TOKEN"]
        self._base = base_url(values, "MATRIX_HOMESERVER")
        self._headers = {"Authorization": f"Bearer {token}"}
        self._rest = Rest(session, "Matrix", "MATRIX_HOMESERVER", _WAY_IN, [token])

    async def call(
        self,
        method: str,
        path: Sequence[str],
        kind: type[T],
        *,
        area: str = "client/v3",
        **request: Any,
    ) -> T:
        answer = await self._exchange(method, area, path, **request)
        return self._rest.decoded(self._checked(answer), kind)

    async def find(self, path: Sequence[str], kind: type[T], **request: Any) -> T | None:
        return await unless_refused(self.call("GET", path, kind, **request))

    async def media(self, server: str, name: str, bytes_max: int) -> bytes:
        limits: dict[str, Any] = {"seconds": FILE_SECONDS_MAX, "bytes_max": bytes_max}
        path = ("download", server, name)
        answer = await self._exchange("GET", "client/v1/media", path, **limits)
        if answer.status in (307, 308):  # to where the homeserver keeps files, which gets no token
            store = http_url(answer.headers.get("Location", ""), self._base)
            if store.scheme != "https" and store.origin() != self._base.origin():
                raise SendFailed("the homeserver keeps it at an unencrypted address", final=True)
            return await self._rest.file(store, bytes_max)
        return self._checked(answer).body

    async def _exchange(
        self, method: str, area: str, path: Sequence[str], **request: Any
    ) -> Answer:
        # An id may hold a slash, or be a pair of dots.
        parts = "/".join(quote(each, safe="").replace("..", "%2E%2E") for each in path)
        url = URL(f"{str(self._base).rstrip('/')}/_matrix/{area}/{parts}", encoded=True)
        return await self._rest.exchange(method, url, headers=self._headers, **request)

    def _checked(self, answer: Answer) -> Answer:
        if answer.status == 200:
            return answer
        refusal = well_formed(answer.body, _Refusal) or _Refusal()
        way_out = _WAYS_OUT.get(answer.status, "")
        if (
            answer.status < 429
            and answer.status != 413
            and refusal.errcode in ("", "M_UNRECOGNIZED")
        ):
            way_out = "check MATRIX_HOMESERVER, which may differ from the name in a user's id"
        wait_seconds = None if refusal.retry_after_ms is None else refusal.retry_after_ms / 1000
        raise self._rest.failure(answer, refusal.error, way_out, wait_seconds)
