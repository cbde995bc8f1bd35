"""Moving bytes between the proxy's client and the one host that it was admitted to."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress

import h11

HEAD_BYTES_MAX = 32 << 10

_PIECE_BYTES = 16 << 10
_LINGER_SECONDS = 2
_FOR_ONE_HOP = frozenset(
    b"connection host keep-alive proxy-authorization proxy-connection te upgrade".split()
)


class NoAnswer(Exception):
    """The host gave no response in HTTP, and the client has had none either."""


class Peer:
    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, *, is_client: bool
    ) -> None:
        self.reader = reader
        self.writer = writer
        self.http = h11.Connection(h11.SERVER if is_client else h11.CLIENT, HEAD_BYTES_MAX)
        self.on_write: Callable[[int], None] = lambda size: None

    async def next_event(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.reader.read(_PIECE_BYTES))
        return event

    async def send(self, event: h11.Event) -> None:
        await self.write(self.http.send(event) or b"")

    async def write(self, data: bytes) -> None:
        if self.writer.is_closing():
            raise ConnectionResetError
        self.on_write(len(data))
        self.writer.write(data)
        await self.writer.drain()

    def write_eof(self) -> None:
        if not self.writer.is_closing():
            self.writer.write_eof()

    async def close(self) -> None:
        """Closing on unread data would reset the connection, which can lose the answer."""
        self.write_eof()
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_SECONDS):
                while await self.reader.read(_PIECE_BYTES):
                    pass
        self.writer.close()
        await self.writer.wait_closed()


async def tunnel(client: Peer, host: Peer) -> None:
    await host.write(client.http.trailing_data[0])
    async with _meanwhile(_copy(client, host)):
        await _copy(host, client)


async def exchange(client: Peer, host: Peer, request: h11.Request, site: str, path: str) -> None:
    """One request and its response. What the client sends after that request goes nowhere."""
    # The client's own Host header could pick another site at the same address.
    headers = [(b"Host", site.encode()), *_forwarded(request)]
    await host.send(h11.Request(method=request.method, target=path, headers=headers))
    async with _meanwhile(_copy_body(client, host)):
        head = await _response_head(client, host)
        headers = _forwarded(head)
        await client.send(
            h11.Response(status_code=head.status_code, reason=head.reason, headers=headers)
        )
        await _copy_body(host, client)


async def _response_head(client: Peer, host: Peer) -> h11.Response:
    with suppress(h11.RemoteProtocolError, OSError):
        while isinstance(head := await host.next_event(), h11.InformationalResponse):
            if head.status_code == 100 and client.http.they_are_waiting_for_100_continue:
                await client.send(head)
        if isinstance(head, h11.Response):
            return head
    raise NoAnswer


async def _copy_body(source: Peer, sink: Peer) -> None:
    while isinstance(event := await source.next_event(), h11.Data):
        await sink.send(event)
    await sink.send(h11.EndOfMessage())


async def _copy(source: Peer, sink: Peer) -> None:
    while data := await source.reader.read(4 * _PIECE_BYTES):
        await sink.write(data)
    sink.write_eof()


def _forwarded(head: h11.Request | h11.Response) -> list[tuple[bytes, bytes]]:
    dropped = _FOR_ONE_HOP
    if any(name == b"transfer-encoding" for name, _ in head.headers):
        # Given both, the host might read part of the body as a second request.
        dropped |= {b"content-length"}
    kept = [pair for pair in head.headers.raw_items() if pair[0].lower() not in dropped]
    return [*kept, (b"Connection", b"close")]


@asynccontextmanager
async def _meanwhile(sending: Coroutine[None, None, None]) -> AsyncIterator[None]:
    """The client's direction lasts only as long as the host's."""
    task = asyncio.create_task(sending)
    try:
        yield
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
