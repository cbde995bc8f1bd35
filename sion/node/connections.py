"""Bounds the connections to a listener, and the memory that they hold together.

Nobody is known by an address. When room runs out, whoever uses the most of it gives way, so a
small request on a new connection always finds some.
"""

import asyncio
import resource
import socket
import ssl
from collections import OrderedDict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import cast

import msgspec
from aiohttp import StreamReader, web
from aiohttp.typedefs import Handler

from sion import api

CONNECTIONS_MAX = 2048
HELD_BYTES_MAX = 128 << 20
"""Of unfinished requests and unread answers. Each connection is so sure of 64 KiB."""

_TLS_PIECE_BYTES, _PIECE_BYTES = 32 << 10, 256 << 10
_PROBLEM = msgspec.json.encode(api.Problem("the node is busy; send the same bytes again shortly"))
_BUSY = (
    b"HTTP/1.1 429 Too Many Requests\r\nRetry-After: 1\r\nConnection: close\r\n"
    b"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" % (len(_PROBLEM), _PROBLEM)
)


class Connections:
    def __init__(self) -> None:
        descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        # A validator has two listeners, and a node that cannot open a file stops.
        spare = CONNECTIONS_MAX if descriptors == resource.RLIM_INFINITY else descriptors // 3
        self._count_max = min(CONNECTIONS_MAX, spare)
        self._held: OrderedDict[Connection, int] = OrderedDict()
        """The bytes of each, with the one that has been quiet for longest first."""
        self.held_bytes = 0

    def add(self, connection: "Connection") -> None:
        if len(self._held) >= self._count_max:
            idle = (each for each in self._held if not each.is_being_served)
            quietest = next(idle, next(iter(self._held)))
            quietest.refuse()
            quietest.drop()
        self._held[connection] = 0

    def remove(self, connection: "Connection") -> None:
        self.held_bytes -= self._held.pop(connection, 0)

    def charge(self, connection: "Connection", size: int) -> None:
        if connection not in self._held:
            return
        size = min(size, HELD_BYTES_MAX // 2)  # so that no answer is too large to be read at all
        self.held_bytes += size - self._held[connection]
        self._held[connection] = size
        self._held.move_to_end(connection)
        while self.held_bytes > HELD_BYTES_MAX:
            largest = max(self._held, key=self._held.__getitem__)
            self.held_bytes -= self._held[largest]
            self._held[largest] = 0
            largest.refuse()


@asynccontextmanager
async def accepting(
    listener: socket.socket, server: web.Server, tls: ssl.SSLContext | None
) -> AsyncIterator[None]:
    loop, connections = asyncio.get_running_loop(), Connections()
    serving = await loop.create_server(
        lambda: Connection(connections, server()), sock=listener.dup(), ssl=tls, backlog=1024
    )
    try:
        yield
    finally:
        serving.close()


async def metered(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Tells a request's connection of it."""
    if not (connection := _connection_of(request)):
        raise web.HTTPRequestTimeout  # nobody is left to hear it
    connection.begin(request)
    try:
        response = await handler(request)
    finally:
        connection.end()
    body = getattr(response, "body", None)
    if type(body) is bytes and len(body) > _TLS_PIECE_BYTES and len(body) > _piece_bytes(request):
        response = web.StreamResponse(status=response.status, headers=response.headers)
        response.content_length = len(body)
        with suppress(ConnectionError):
            await response.prepare(request)
            await write(request, response, body)
    return response


async def write(request: web.Request, response: web.StreamResponse, data: bytes) -> None:
    """In pieces: a transport keeps all of a write, and at best tells of its unsent end."""
    if not (connection := _connection_of(request)):
        await response.write(data)
        return
    connection.hold(len(data))
    try:
        for start in range(0, len(data), size := _piece_bytes(request)):
            await response.write(data[start : start + size])
    finally:
        connection.hold(0)


def _piece_bytes(request: web.Request) -> int:
    return _TLS_PIECE_BYTES if request.secure else _PIECE_BYTES


def _connection_of(request: web.Request) -> "Connection | None":
    if (transport := request.transport) is None or transport.is_closing():
        return None
    return cast(Connection, transport.get_protocol())


class Connection(asyncio.Protocol):
    """Stands between a socket and aiohttp."""

    def __init__(self, connections: Connections, http: web.RequestHandler) -> None:
        self._connections = connections
        self._http: web.RequestHandler | None = http
        self._request: web.Request | None = None
        self._unwanted: StreamReader | None = None
        """A body that was answered before its end. aiohttp throws the rest away."""
        self._received = self._unsent = self._answer_bytes = 0

    @property
    def is_being_served(self) -> bool:
        """Whether a whole request is with its handler, and so may have had an effect."""
        return self._request is not None and self._request.content.is_eof()

    def begin(self, request: web.Request) -> None:
        self._request, self._unwanted = request, None
        if request.content.total_bytes:
            self._charge()

    def end(self) -> None:
        if self._request and not self.is_being_served:
            self._unwanted = self._request.content
        self._request, self._received = None, 0
        self._charge()

    def hold(self, answer_bytes: int) -> None:
        """Of an answer that is written in pieces."""
        self._answer_bytes = answer_bytes
        self._charge()

    def refuse(self) -> None:
        """Frees what it holds, with a 429 if that is true and would be read as one."""
        if not self._http:
            return
        has_begun = self._request and self._request.writer.output_size
        answering = has_begun or self._unsent or self._answer_bytes
        if self.is_being_served or answering or self._transport.is_closing():
            self.drop()
        else:
            # It stays open, or a client that is still sending would see a reset and no answer.
            self._transport.write(_BUSY)
            self._transport.resume_reading()
            self._leave_http(None)

    def drop(self) -> None:
        self.connection_lost(None)
        asyncio.get_running_loop().call_soon(self._transport.abort)  # once a 429 has gone out

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(2 * _TLS_PIECE_BYTES)  # TLS's own is 512 KiB
        self._connections.add(self)
        if self._http:
            self._http.connection_made(transport)

    def connection_lost(self, error: Exception | None) -> None:
        self._connections.remove(self)
        self._leave_http(error)

    def data_received(self, data: bytes) -> None:
        if not self._http:
            return
        if self.is_being_served or self._unsent:
            self._http.close()  # after this answer, since requests sent ahead would pile up
            return
        if not self._unwanted or self._unwanted.is_eof():
            self._received += len(data)
        self._http.data_received(data)
        self._charge()

    def pause_writing(self) -> None:
        if self._http:
            self._http.pause_writing()
            self._unsent = self._transport.get_write_buffer_size()
            # Not from within the write, which would go on with a closed transport.
            asyncio.get_running_loop().call_soon(self._charge)

    def resume_writing(self) -> None:
        if self._http:
            self._http.resume_writing()
            self._unsent = 0
            self._charge()

    def _charge(self) -> None:
        if not self._http:
            return
        size = self._received
        if self._request and self.is_being_served:
            size = max(0, size - self._request.content.total_bytes)  # the sequencer's to count
        self._connections.charge(self, size + (self._answer_bytes or self._unsent))

    def _leave_http(self, error: Exception | None) -> None:
        if http := self._http:
            self._http = http.transport = None  # or it would close the socket
            # At once: one pass of the event loop can read megabytes from every connection.
            http.connection_lost(error)
