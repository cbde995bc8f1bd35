"""One connection to Discord's gateway: its greeting, its heartbeats and its end."""

import asyncio
import random
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from enum import IntEnum

import aiohttp
from msgspec import Raw, Struct
from yarl import URL

from sion.channels import ChannelError
from sion.channels.adapters import Fatal
from sion.channels.discord.api import WAY_IN
from sion.channels.rest import ANSWER_SECONDS_MAX, Rest, well_formed

WAITING_MAX = 10_000

_KEEPING_THE_SESSION = 4000
_SESSION_OVER = (4003, 4007, 4009)
_UPGRADE = "upgrade sion"
_FATAL = {
    4004: f"Discord refused the token; {WAY_IN}",
    4010: f"Discord refused the shard; {_UPGRADE}",
    4011: "the bot is in too many servers for one connection; give the agent a bot of its own",
    4012: f"Discord no longer speaks version 10 of its gateway; {_UPGRADE}",
    4013: f"Discord refused the intents; {_UPGRADE}",
    4014: "the bot may not read messages; turn on Message Content Intent on the Bot page of the "
    "Developer Portal",
}


class Op(IntEnum):
    DISPATCH = 0
    HEARTBEAT = 1
    IDENTIFY = 2
    RESUME = 6
    RECONNECT = 7
    INVALID_SESSION = 9
    HELLO = 10
    HEARTBEAT_ACK = 11


class Frame(Struct):
    op: int
    d: Raw = Raw(b"null")
    s: int | None = None
    t: str | None = None


class _Hello(Struct):
    heartbeat_interval: float


class Connection:
    """Heartbeats go on while its events wait to be read."""

    def __init__(self, socket: aiohttp.ClientWebSocketResponse, sequence: int | None) -> None:
        self.ended_session = False
        self._socket, self._sequence = socket, sequence
        self._events = asyncio.Queue[Frame | None](WAITING_MAX)
        self._is_acknowledged = True
        self._failure: ChannelError | None = None

    async def send(self, op: Op, data: Mapping[str, object] | int | None) -> None:
        await self._socket.send_json({"op": op, "d": data})

    async def next_event(self) -> Frame | None:
        """None once Discord has asked for a new connection. Raises for any other end."""
        if not (event := await self._events.get()) and self._failure:
            raise self._failure
        return event

    async def greeting(self) -> float:
        """The seconds between heartbeats."""
        async with asyncio.timeout(ANSWER_SECONDS_MAX):
            frame = await self._receive()
        hello = frame and frame.op == Op.HELLO and well_formed(frame.d, _Hello)
        if not (hello and hello.heartbeat_interval > 0):
            raise self._failure or ChannelError("Discord's gateway gave no greeting")
        return hello.heartbeat_interval / 1000

    async def keep_beating(self, interval_seconds: float) -> None:
        await asyncio.sleep(interval_seconds * random.random())
        while self._is_acknowledged and not self._socket.closed:
            self._is_acknowledged = False
            await self.send(Op.HEARTBEAT, self._sequence)
            await asyncio.sleep(interval_seconds)
        if not self._is_acknowledged:
            raise ChannelError("Discord's gateway has stopped answering")

    async def keep_reading(self) -> None:
        while (frame := await self._receive()) and frame.op != Op.RECONNECT:
            if frame.op == Op.DISPATCH:
                self._sequence = frame.s or self._sequence
                await self._events.put(frame)
            elif frame.op == Op.HEARTBEAT:
                await self.send(Op.HEARTBEAT, self._sequence)
            elif frame.op == Op.HEARTBEAT_ACK:
                self._is_acknowledged = True
            elif frame.op == Op.INVALID_SESSION:
                self.ended_session = not well_formed(frame.d, bool)
                break
        await self._events.put(None)

    async def _receive(self) -> Frame | None:
        while (received := await self._socket.receive()).type is aiohttp.WSMsgType.TEXT:
            if frame := well_formed(received.data, Frame):
                return frame
        code = received.data if received.type is aiohttp.WSMsgType.CLOSE else None
        self.ended_session = code in _SESSION_OVER
        if code in _FATAL:
            self._failure = Fatal(f"{_FATAL[code]} (close code {code})")
        else:
            self._failure = ChannelError(f"Discord's gateway hung up ({code or 'without a code'})")
        return None


@asynccontextmanager
async def connect(rest: Rest, url: str, sequence: int | None) -> AsyncIterator[Connection]:
    """The session outlasts it, so that even a new process can resume."""
    versioned = str(URL(url).update_query(v=10, encoding="json"))
    async with rest.socket(versioned, heartbeat_seconds=None, autoclose=False) as socket:
        tasks: list[asyncio.Task[None]] = []
        try:
            interval_seconds = await (connection := Connection(socket, sequence)).greeting()
            async with asyncio.TaskGroup() as group:
                tasks.append(group.create_task(connection.keep_beating(interval_seconds)))
                tasks.append(group.create_task(connection.keep_reading()))
                yield connection
                for task in tasks:
                    task.cancel()
        finally:
            await socket.close(code=_KEEPING_THE_SESSION)
