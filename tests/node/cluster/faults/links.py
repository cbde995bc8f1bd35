"""TCP proxies on loopback, whose links can be cut."""

import asyncio
import socket
import struct
from contextlib import suppress
from enum import StrEnum

from sion.ops.children import free_ports

HOST = "127.0.0.1"


class Cut(StrEnum):
    """What is swallowed arrives once the link heals, as TCP's retries would bring it."""

    REFUSE = "refusing"
    RESET = "resetting"
    SWALLOW = "swallowing everything"
    SWALLOW_REQUESTS = "swallowing requests"
    SWALLOW_ANSWERS = "swallowing answers"


def hold_port(stack):
    """A port that refuses while nothing listens on it, and that no other test finds free."""
    holder = stack.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((HOST, port := next(free_ports())))
    return port


class Link:
    """The connections that one caller makes to one port."""

    def __init__(self, target):
        self.target, self.cut = target, None
        self.hindered = 0
        """How often a cut has ended a connection or held its bytes."""
        self._changed = asyncio.Event()
        self._writers = set()

    def set(self, cut):
        self.cut = cut
        self._changed.set()
        self._changed = asyncio.Event()
        if cut in (Cut.REFUSE, Cut.RESET):
            self.hindered += len(self._writers)
            for writer in self._writers:
                _reset(writer)

    async def carry(self, reader, writer):
        ends = {writer}
        try:
            self._writers |= ends
            await self._passing(Cut.SWALLOW_REQUESTS)
            far_reader, far_writer = await asyncio.open_connection(HOST, self.target)
            ends.add(far_writer)
            self._writers |= ends
            async with asyncio.TaskGroup() as group:
                group.create_task(self._pump(reader, far_writer, Cut.SWALLOW_REQUESTS))
                group.create_task(self._pump(far_reader, writer, Cut.SWALLOW_ANSWERS))
        except* OSError:
            for each in ends:
                _reset(each)
        finally:
            self._writers -= ends
            for each in ends:
                each.close()

    async def _pump(self, reader, writer, swallowed_by):
        while True:
            try:
                data = await reader.read(1 << 16)
            finally:  # a reset is swallowed too
                if not asyncio.current_task().cancelling():
                    await self._passing(swallowed_by)
            if writer.is_closing():
                raise ConnectionResetError
            if not data:
                writer.write_eof()
                return
            writer.write(data)
            await writer.drain()

    async def _passing(self, swallowed_by):
        while self.cut in (Cut.SWALLOW, swallowed_by):
            self.hindered += 1
            await self._changed.wait()
        if self.cut in (Cut.REFUSE, Cut.RESET):
            self.hindered += 1
            raise ConnectionResetError


class Proxy:
    """A port with a link for each caller's address, or one under None for whoever calls.

    A port that several callers share cannot refuse just one, so it resets that one instead.
    """

    def __init__(self, port, links):
        self.port, self.links = port, links
        self._server, self._tasks = None, set()

    async def cut(self, caller, cut):
        self.links[caller].set(cut)
        await self.listen()

    async def listen(self):
        if all(link.cut is Cut.REFUSE for link in self.links.values()):
            self._stop_listening()
        elif self._server is None:
            self._server = await asyncio.start_server(self._accept, HOST, self.port)

    async def close(self):
        self._stop_listening()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _stop_listening(self):
        if self._server:
            self._server.close()
        self._server = None

    def _accept(self, reader, writer):
        caller, _ = writer.get_extra_info("peername") or (None, 0)
        if link := self.links.get(caller) or self.links.get(None):
            self._tasks.add(task := asyncio.create_task(link.carry(reader, writer)))
            task.add_done_callback(self._tasks.discard)
        else:
            _reset(writer)


def _reset(writer):
    if not writer.is_closing():
        with suppress(OSError):
            at_once = struct.pack("ii", 1, 0)
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, at_once)
        writer.transport.abort()
