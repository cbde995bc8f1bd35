"""Server-sent events, from a producer that never waits for whoever reads them."""

import asyncio
from contextlib import suppress

import msgspec
from aiohttp import web

KEEP_ALIVE_SECONDS: float = 15
WRITE_SECONDS_MAX: float = 60
BACKLOG_BYTES_MAX = 16 << 20

# A proxy would otherwise hold the events back until it has many.
_HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",
}


class EventStream:
    """A reader that is gone or too slow is cut off, and what is sent after that is dropped."""

    def __init__(self) -> None:
        self._backlog = bytearray()
        self._changed = asyncio.Event()
        self._has_ended = self._is_cut_off = False
        self._error: Exception | None = None

    def send(self, data: object, event: str | None = None) -> None:
        """`data` goes as JSON. Bytes go as they are, and must be one line."""
        self._is_cut_off |= len(self._backlog) > BACKLOG_BYTES_MAX
        if not (self._is_cut_off or self._has_ended):
            line = data if isinstance(data, bytes) else msgspec.json.encode(data)
            self._backlog += b"event: %b\n" % event.encode() if event else b""
            self._backlog += b"data: %b\n\n" % line
        self._changed.set()

    def end(self, error: Exception | None = None) -> None:
        """If nothing has gone out yet, `respond` raises the error, which so gets its status."""
        self._has_ended, self._error = True, error
        self._changed.set()

    async def respond(self, request: web.Request) -> web.StreamResponse:
        """Returns at the stream's end, or when its reader is cut off."""
        response = web.StreamResponse(headers=_HEADERS)
        try:
            await self._wait()
            if self._error:
                raise self._error
            if not await self._write_all(request, response) and request.transport:
                request.transport.abort()
        finally:
            self._is_cut_off, self._backlog = True, bytearray()
        return response

    async def _write_all(self, request: web.Request, response: web.StreamResponse) -> bool:
        with suppress(OSError):
            await response.prepare(request)
            while not self._is_cut_off:
                content, is_last = bytes(self._backlog), self._has_ended
                self._backlog.clear()
                self._changed.clear()
                async with asyncio.timeout(WRITE_SECONDS_MAX):
                    if is_last:
                        await response.write_eof(content)
                        return True
                    await response.write(content or b": keep-alive\n\n")
                await self._wait()
        return False

    async def _wait(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                await self._changed.wait()
