"""A server at a URL."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from typing import Any

import httpx2
from mcp.client.streamable_http import streamable_http_client

from sion.addresses import is_loopback
from sion.agent.mcp.transport import MESSAGE_BYTES_MAX, TOO_LARGE


@cache
def _certificates() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


def http_client(url: str, **options: Any) -> httpx2.AsyncClient:
    """The first one reads certificates, so it blocks."""
    through_proxy = not is_loopback(httpx2.URL(url).host)
    return httpx2.AsyncClient(verify=_certificates(), trust_env=through_proxy, **options)


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > MESSAGE_BYTES_MAX:
                raise httpx2.ReadError(TOO_LARGE)
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


class Http:
    def __init__(self, url: str, auth: httpx2.Auth) -> None:
        self._url = url
        self._auth = auth
        self._refusal = ""

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        client = await asyncio.to_thread(
            http_client,
            self._url,
            auth=self._auth,
            timeout=None,  # A call has its own clock, which stops while a person is asked.
            headers={"Accept-Encoding": "identity"},
            event_hooks={"response": [self._inspect]},
        )
        async with (
            client,
            streamable_http_client(
                self._url,
                http_client=client,
                max_sse_event_size=MESSAGE_BYTES_MAX,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    def explain(self, cause: str) -> str:
        return cause + self._refusal

    async def _inspect(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._refusal = f" (HTTP {response.status_code})" if response.is_error else ""
        # None was asked for, and a small body could unpack to any size.
        response.headers.pop("Content-Encoding", None)
        has_events = response.headers.get("Content-Type", "").startswith("text/event-stream")
        if isinstance(response.stream, httpx2.AsyncByteStream) and not (
            has_events and response.is_success
        ):
            response.stream = _Bounded(response.stream)
