"""HTTP to one node. Whatever is not a node's answer becomes a `Miss`."""

import asyncio
import os
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import TypeVar

import aiohttp
import msgspec

from sion import api
from sion.client.errors import Miss, NodeError, NodeUnreachable

ANSWER_BYTES_MAX = 256 << 20
PROOF_BYTES_MAX = 64 << 20
"""A full page of handovers between sets of a hundred validators is about 50 MB."""
PROBLEM_BYTES_MAX = 1 << 20

T = TypeVar("T")
Query = dict[str, str | int]

JSON = {"Content-Type": "application/json"}

_HEIGHT_MAX = 2**63 - 1
_UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)
_FROM_A_PROXY = (502, 503, 504)


class Endpoint:
    """It has its own connections, so a node that hangs uses up no other's."""

    def __init__(self, url: str, timeout_seconds: float) -> None:
        self.url = url
        self.checked = False
        """Whether it has shown the right genesis since it last failed to answer."""
        self.height = 0
        """The highest that it has told of."""
        self._timeout_seconds = timeout_seconds
        self._session: aiohttp.ClientSession | None = None
        self._quiet_since = 0.0
        self._owes_answer = False

    async def close(self) -> None:
        if self._session:
            await self._session.close()
            self._session = None

    @property
    def quiet_seconds(self) -> float:
        """Since its last answer, or since the first request after that, even an abandoned one."""
        return asyncio.get_running_loop().time() - self._quiet_since

    def is_silent_for(self, seconds: float) -> bool:
        return self._owes_answer and self.quiet_seconds >= seconds

    def told_of(self, height: int) -> None:
        self.height = max(self.height, min(height, _HEIGHT_MAX))

    async def get(
        self, path: str, kind: type[T], query: Query | None = None, bytes_max: int = PROOF_BYTES_MAX
    ) -> T:
        return self.decode(await self.fetch(path, query, bytes_max), kind)

    async def fetch(self, path: str, query: Query | None, bytes_max: int) -> bytes:
        return await self._content(await self._begin(path, query), bytes_max)

    async def post(self, path: str, body: bytes, headers: dict[str, str]) -> bytes:
        return await self._content(await self._begin(path, None, body, headers), ANSWER_BYTES_MAX)

    async def open_stream(self, path: str, query: Query) -> aiohttp.ClientResponse:
        """The caller closes it."""
        seconds = self._timeout_seconds
        timeout = aiohttp.ClientTimeout(sock_connect=seconds, sock_read=seconds)
        return await self._begin(path, query, timeout=timeout)

    async def lines(
        self, response: aiohttp.ClientResponse, tick_seconds: float | None
    ) -> AsyncIterator[bytes]:
        """A stream's whole lines, and an empty one whenever nothing has come for a tick."""
        rest = b""
        while not response.content.at_eof():
            with self._answering():
                try:
                    async with asyncio.timeout(tick_seconds) as tick:
                        *lines, rest = (rest + await response.content.readany()).split(b"\n")
                except TimeoutError:
                    if not tick.expired():
                        raise
                    lines = [b""]
            if len(rest) > PROOF_BYTES_MAX:
                raise self._too_long(PROOF_BYTES_MAX)
            for line in lines:
                yield line

    def decode(self, content: bytes, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(content, type=kind)
        except _UNREADABLE:
            raise self.no_node() from None

    def no_node(self) -> Miss:
        brief = "does not answer as a sion node"
        return Miss(NodeError(f"{self.url} {brief}; check --node"), brief=f"it {brief}")

    async def _begin(
        self,
        path: str,
        query: Query | None,
        body: bytes | None = None,
        headers: dict[str, str] | None = None,
        timeout: aiohttp.ClientTimeout | None = None,
    ) -> aiohttp.ClientResponse:
        session, clock = self._open(), asyncio.get_running_loop().time
        if not self._owes_answer:
            self._owes_answer, self._quiet_since = True, clock()
        with self._answering():
            response = await session.request(
                "GET" if body is None else "POST",
                self.url + path,
                params=query,
                data=body,
                headers=headers,
                timeout=timeout or session.timeout,
            )
        self._owes_answer, self._quiet_since = False, clock()
        if response.status != 200:
            raise self._refusal(response, await self._content(response, PROBLEM_BYTES_MAX))
        return response

    async def _content(self, response: aiohttp.ClientResponse, bytes_max: int) -> bytes:
        chunks, size = [], 0
        with self._answering():
            async with response:
                while chunk := await response.content.readany():
                    chunks.append(chunk)
                    if (size := size + len(chunk)) > bytes_max:
                        raise self._too_long(bytes_max)
        return b"".join(chunks)

    def _open(self) -> aiohttp.ClientSession:
        if self._session is None:
            # aiohttp's own context has only the authorities that were named when it was imported.
            tls = ssl.create_default_context() if self.url.startswith("https:") else True
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(ssl=tls),
                timeout=aiohttp.ClientTimeout(total=self._timeout_seconds),
            )
        return self._session

    @contextmanager
    def _answering(self) -> Iterator[None]:
        try:
            yield
        except (aiohttp.ClientError, TimeoutError) as error:
            self.checked = False  # what answers there next may be another node
            raise self._unreachable(error) from None

    def _refusal(self, response: aiohttp.ClientResponse, content: bytes) -> Miss:
        status = response.status
        try:
            problem = msgspec.json.decode(content, type=api.Problem)
        except _UNREADABLE:
            brief = f"answered HTTP {status}, not as a sion node"
            kind = NodeUnreachable if status in _FROM_A_PROXY else NodeError
            error = kind(f"{self.url} {brief}; check --node")
            return Miss(error, brief=f"it {brief}", untaken=status < 500)
        wait = response.headers.get("Retry-After", "") if status == 429 else ""
        return Miss(
            (NodeUnreachable if status == 503 else NodeError)(problem.error, status),
            untaken=status < 500 or (status == 503 and problem.untaken),
            pause_seconds=float(wait) if wait.isdecimal() else 0,
        )

    def _too_long(self, bytes_max: int) -> Miss:
        brief = f"answered with more than {bytes_max} bytes, as no sion node does"
        return Miss(NodeError(f"{self.url} {brief}; check --node"), brief=f"it {brief}")

    def _unreachable(self, error: Exception) -> Miss:
        way_out = "start one with `sion devnet`, or name another with --node or SION_NODE"
        unsent = isinstance(error, aiohttp.ClientConnectorError)
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            fault = getattr(error.certificate_error, "verify_message", "it does not verify")
            cause = f"its certificate is not trusted: {fault.rstrip('.')}"
            way_out = "check the URL, or name its authority's certificate in SSL_CERT_FILE"
            brief = f"{cause}, so see SSL_CERT_FILE"
        elif isinstance(error, aiohttp.ClientSSLError):
            brief = cause = "TLS failed"
            way_out = "check whether its URL starts with http or https"
        elif isinstance(error, aiohttp.ClientConnectorError) and (error.os_error.errno or 0) > 0:
            brief = cause = os.strerror(error.os_error.errno or 0).lower()
        else:
            brief = cause = "it timed out" if isinstance(error, TimeoutError) else str(error)
        failure = NodeUnreachable(f"cannot reach a node at {self.url} ({cause}); {way_out}")
        return Miss(failure, brief=brief, untaken=unsent)
