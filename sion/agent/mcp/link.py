"""A server for the length of a conversation, in which its connection may come and go."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Self, TypeVar

import httpx2
import mcp_types
from mcp import Client, MCPError
from mcp.client.oauth import OAuthError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from sion.agent.mcp.connection import Connection, Route, first_cause
from sion.agent.mcp.exchanges import REFUSED, Exchange, Exchanges
from sion.agent.mcp.listing import Listing, Offer, list_tools
from sion.agent.mcp.requests import Requests
from sion.agent.mcp.transport import Unavailable

T = TypeVar("T")

# With these a server says that it did not begin. Any other error may come from a gateway, halfway.
_NOT_BEGUN = (
    REFUSED,
    mcp_types.METHOD_NOT_FOUND,
    mcp_types.INVALID_PARAMS,
    mcp_types.HEADER_MISMATCH,
    mcp_types.MISSING_REQUIRED_CLIENT_CAPABILITY,
    mcp_types.URL_ELICITATION_REQUIRED,
)
_LOST = (ConnectionClosedError, SessionNotFoundError)


class Unanswered(Unavailable):
    """The request was sent, and may have had its effect."""


class Link:
    def __init__(self, route: Route, requests: Requests | None = None) -> None:
        self.route = route
        self.server = route.server
        self.capabilities = mcp_types.ServerCapabilities()
        """As of the latest `tools`."""
        self._requests = requests
        self._exchanges = requests.exchanges if requests else Exchanges()
        self._connection: Connection | None = None
        self._tasks: set[asyncio.Task[object]] = set()
        self._suspect = self._closed = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_error: object) -> None:
        await self.close()

    def hang_up(self) -> None:
        """Begins to close, for good."""
        self._closed = True
        for task in self._tasks:
            task.cancel()
        if self._connection:
            self._connection.close()

    async def close(self) -> None:
        self.hang_up()
        if self._connection:
            await self._connection.closed()
        if unfinished := {*self._tasks, *self._exchanges.errands}:
            await asyncio.wait(unfinished)

    async def tools(self) -> Listing[Offer]:
        async def listed(client: Client, tools: Listing[Offer]) -> Listing[Offer]:
            self.capabilities = client.server_capabilities
            return tools

        return await self.ask(listed, Exchange())

    async def ask(
        self, request: Callable[[Client, Listing[Offer]], Awaitable[T]], exchange: Exchange
    ) -> T:
        """Runs `request` with the tools as the server lists them now. Raises Unavailable.

        Listing them every time finds a change that nobody announced, and a dead connection while
        it is still safe to try another.
        """
        sent = False

        async def work() -> T:
            nonlocal sent
            client, tools = await self._connected()
            exchange.adopt()
            sent = True
            try:
                return await request(client, tools)
            except MCPError as error:
                if self._requests and error.code == mcp_types.URL_ELICITATION_REQUIRED:
                    await self._requests.show_required_urls(error)
                raise

        # In a task of its own, so that the SDK's farewell to a hung server keeps nobody waiting.
        task = asyncio.create_task(work())
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        try:
            async with self._exchanges.running(exchange, self.server.seconds):
                await asyncio.wait([task])
            if task.cancelled():
                raise ConnectionClosedError(mcp_types.CONNECTION_CLOSED, "hung up")
            return task.result()
        except Exception as caught:
            error = first_cause(caught)
            self._suspect |= isinstance(error, TimeoutError)
            if sent and isinstance(error, MCPError) and error.code in _NOT_BEGUN:
                raise Unavailable(f"it refused: {self.route.quote(str(error))}") from error
            failure = Unanswered if sent and _may_have_run(error) else Unavailable
            raise failure(self.route.explain(error, connected=sent)) from error
        finally:
            task.cancel()
            # Other calls may be doing well, and would be cut off.
            if self._suspect and not self._exchanges.active and self._connection:
                self._connection.close()
                self._suspect = False

    async def _connected(self) -> tuple[Client, Listing[Offer]]:
        if (held := self._connection) and held.usable:
            try:
                client = await held.client()
                return client, await list_tools(client)
            except MCPError as error:
                if not (isinstance(error, _LOST) or self.server.url):
                    raise
                held.close()  # Over HTTP, another program may have taken the old one's place.
        if self._closed:
            raise Unavailable("the conversation has ended")
        if not (self._connection and self._connection.usable):
            callbacks = self._requests.callbacks if self._requests else {}
            self._connection = Connection(self.route, after=self._connection, **callbacks)
        client = await self._connection.client()
        return client, await list_tools(client)

    def _forget(self, task: asyncio.Task[object]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()  # Its caller may be gone, and asyncio would print it.


def _may_have_run(error: BaseException) -> bool:
    refused = isinstance(error, Unavailable | OAuthError | SessionNotFoundError)
    return not (refused or isinstance(error.__cause__, httpx2.ConnectError))
