"""HTTP to one node: its address, its chain, and what to do when it does not answer."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Awaitable, Sequence
from typing import TypeVar

import aiohttp
import msgspec
from yarl import URL

from sion import api
from sion.client.own_node import recorded_address
from sion.errors import SionError
from sion.ledger.genesis import Genesis
from sion.ledger.outcomes import Outcome
from sion.ledger.transactions import frame

TIMEOUT_SECONDS = 60
RETRY_SECONDS_MAX = 2.0

T = TypeVar("T")
Query = dict[str, str | int]

_NO_ANSWER = (aiohttp.ClientError, TimeoutError)


class NodeError(SionError):
    """The node refused a request, or what answered is no node. Nothing was changed."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class NodeUnreachable(NodeError):
    pass


class WrongChain(NodeError):
    pass


class OutcomeUnknown(SionError):
    """A transaction was sent and no answer came, so it may or may not have run."""


async def if_found(asking: Awaitable[T]) -> T | None:
    """None where the node says that there is no such thing."""
    try:
        return await asking
    except NodeError as error:
        if error.status != 404:
            raise
        return None


class Connection:
    def __init__(self, url: str | None, chain: str | None, patience_seconds: float) -> None:
        self.url = _node_url(url or os.environ.get("SION_NODE", ""))
        self.pinned = _chain_id(chain or os.environ.get("SION_CHAIN", ""))
        self._patience_seconds = patience_seconds
        self._session: aiohttp.ClientSession | None = None
        self._genesis: Genesis | None = None

    async def close(self) -> None:
        if self._session:
            await self._session.close()
            self._session = None

    async def genesis(self) -> Genesis:
        """The chain's genesis, which must hash to the pinned id if there is one."""
        if self._genesis is None:
            answer = await self.get("/v1/genesis", api.GenesisAnswer)
            try:
                genesis = Genesis.decode(answer.genesis)
            except ValueError as error:
                raise NodeError(f"cannot read the genesis of {self.url}: {error}") from None
            if self.pinned and genesis.chain_id != self.pinned:
                raise WrongChain(
                    f"the node at {self.url} serves chain {genesis.chain_id.hex()}, not the pinned "
                    f"{self.pinned.hex()}; check --node, and --chain or SION_CHAIN"
                )
            self._genesis = genesis
        return self._genesis

    async def get(self, path: str, kind: type[T], query: Query | None = None) -> T:
        return await self._request("GET", path, kind, query, None)

    async def post(self, path: str, kind: type[T], message: msgspec.Struct) -> T:
        return await self._request("POST", path, kind, None, msgspec.json.encode(message))

    async def stream(self, path: str, kind: type[T], query: Query) -> AsyncIterator[T]:
        """Server-sent events, until the node closes the stream."""
        timeout = aiohttp.ClientTimeout(sock_connect=TIMEOUT_SECONDS, sock_read=TIMEOUT_SECONDS)
        try:
            async with self._open().get(self.url + path, params=query, timeout=timeout) as response:
                if response.status != 200:
                    raise self._refusal(response.status, await response.read())
                async for line in response.content:
                    if line.startswith(b"data:"):
                        yield self._decode(line[5:], kind)
        except _NO_ANSWER as error:
            raise self._unreachable(error) from None

    async def submit(self, envelopes: Sequence[bytes]) -> list[list[Outcome]]:
        """Sends the same bytes until the node answers, for as long as the patience lasts."""
        body = frame(envelopes)
        headers = {"Content-Type": api.FRAMES, "Accept": api.MSGPACK}
        clock = asyncio.get_running_loop().time
        deadline, pause, in_doubt = clock() + self._patience_seconds, 0.05, False
        while True:
            try:
                url = self.url + "/v1/transactions"
                async with self._open().post(url, data=body, headers=headers) as response:
                    status, content = response.status, await response.read()
                if status == 200:
                    return msgspec.msgpack.decode(content, type=list[list[Outcome]])
                failure = self._refusal(status, content)
                in_doubt |= status >= 500
                if status == 429 and response.headers.get("Retry-After", "").isdecimal():
                    pause = int(response.headers["Retry-After"])
                elif not in_doubt:
                    raise failure
            except (*_NO_ANSWER, msgspec.DecodeError) as error:
                failure = self._unreachable(error)
                in_doubt |= not isinstance(error, aiohttp.ClientConnectorError)
                if not in_doubt:
                    raise failure from None
            if clock() + pause > deadline:
                raise OutcomeUnknown(str(failure)) if in_doubt else failure
            await asyncio.sleep(pause)
            pause = min(2 * pause, RETRY_SECONDS_MAX)

    async def _request(
        self, method: str, path: str, kind: type[T], query: Query | None, body: bytes | None
    ) -> T:
        headers = {"Content-Type": "application/json"} if body else None
        try:
            async with self._open().request(
                method, self.url + path, params=query, data=body, headers=headers
            ) as response:
                status, content = response.status, await response.read()
        except _NO_ANSWER as error:
            raise self._unreachable(error) from None
        if status != 200:
            raise self._refusal(status, content)
        return self._decode(content, kind)

    def _open(self) -> aiohttp.ClientSession:
        if self._session is None:
            timeout = aiohttp.ClientTimeout(total=TIMEOUT_SECONDS)
            self._session = aiohttp.ClientSession(timeout=timeout)
        return self._session

    def _decode(self, content: bytes, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(content, type=kind)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise NodeError(f"{self.url} does not answer as a sion node; check --node") from None

    def _refusal(self, status: int, content: bytes) -> NodeError:
        try:
            return NodeError(msgspec.json.decode(content, type=api.Problem).error, status)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return NodeError(f"{self.url} answered HTTP {status}, not as a sion node; check --node")

    def _unreachable(self, error: Exception) -> NodeUnreachable:
        if isinstance(error, aiohttp.ClientConnectorError) and (error.os_error.errno or 0) > 0:
            cause = os.strerror(error.os_error.errno or 0).lower()
        else:
            cause = "it timed out" if isinstance(error, TimeoutError) else str(error)
        return NodeUnreachable(
            f"cannot reach a node at {self.url} ({cause}); start one with `sion devnet`, "
            "or name another with --node or SION_NODE"
        )


def _node_url(text: str) -> str:
    if not (text := text.strip()):
        text = own.url if (own := recorded_address()) else f"127.0.0.1:{api.DEFAULT_PORT}"
    try:
        url = URL(text if "://" in text else f"http://{text}")
    except ValueError:
        url = URL()
    if url.user or url.password:
        raise NodeError("a node's URL takes no user name or password; leave them out")
    if url.scheme not in ("http", "https") or not url.host:
        raise NodeError(f"{text!r} is not a node's URL; write it like http://127.0.0.1:8730")
    return str(url.with_query(None).with_fragment(None)).rstrip("/")


def _chain_id(text: str) -> bytes | None:
    text = text.strip()
    if text and not re.fullmatch(r"[0-9a-fA-F]{64}", text):
        raise WrongChain(f"{text[:80]!r} is not a chain id; give all of its 64 hex digits")
    return bytes.fromhex(text) or None
