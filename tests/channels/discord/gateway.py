"""A stand-in for version 10 of Discord's gateway. Heartbeats go by the real clock."""

import asyncio
import json
import secrets
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp import WSMsgType, web

from tests.channels.discord.world import BOT, GUILD, TOKEN

GUILDS, GUILD_MESSAGES, DIRECT_MESSAGES, CONTENT = 1 << 0, 1 << 9, 1 << 12, 1 << 15
SESSION_SECONDS = 3600
"""After its connection has ended. Discord says only that it is some minutes."""


@dataclass
class Session:
    intents: int
    events: list = field(default_factory=list)
    link: "Link | None" = None
    left_at: float = 0


@dataclass
class Link:
    transport: asyncio.Transport
    outgoing: asyncio.Queue = field(default_factory=asyncio.Queue)
    """Frames as text, and last a close code."""
    session_id: str | None = None
    is_deaf: bool = False

    def send(self, op, data=None, **more):
        self.outgoing.put_nowait(json.dumps({"op": op, "d": data, "s": None, "t": None, **more}))


class Gateway:
    def __init__(self, clock, violations):
        self.url = self.resume_url = None
        self.heartbeat_ms, self.may_read_content, self.identifies_left = 41_250, True, 1000
        self.sessions, self.links, self.received = {}, [], []
        self._clock, self._violations, self._identified_at = clock, violations, 0

    def count(self, op):
        return sum(each["op"] == op for each in self.received)

    def announce(self, name, message):
        is_direct = "guild_id" not in message
        is_open = is_direct or message.get("author") == BOT or BOT in message.get("mentions", ())
        for session in self.sessions.values():
            if session.intents & (DIRECT_MESSAGES if is_direct else GUILD_MESSAGES):
                hidden = {} if is_open or session.intents & CONTENT else {"content": ""}
                self._dispatch(session, name, {**message, **hidden})

    def send(self, op, data=None):
        for link in self.links:
            link.send(op, data)

    def close(self, code):
        for link in self.links:
            self._close(link, code)

    def drop(self):
        for link in self.links:
            link.transport.abort()

    async def serve(self, request):
        socket = web.WebSocketResponse(autoclose=False, timeout=1)
        await socket.prepare(request)
        self.links.append(link := Link(request.transport))
        writing = asyncio.create_task(self._keep_writing(socket, link))
        link.send(10, {"heartbeat_interval": self.heartbeat_ms})
        if (request.query.get("v"), request.query.get("encoding")) != ("10", "json"):
            self._refuse(link, 4012, "a gateway's version other than 10")
        try:
            await self._keep_reading(socket, link)
        finally:
            self.links.remove(link)
            if (session := self.sessions.get(link.session_id)) and session.link is link:
                session.link, session.left_at = None, self._clock()
            writing.cancel()
        return socket

    async def _keep_writing(self, socket, link):
        with suppress(ConnectionError):
            while isinstance(frame := await link.outgoing.get(), str):
                await socket.send_str(frame)
            # `close` would swallow the code with which the client answers.
            await socket.send_frame(frame.to_bytes(2), WSMsgType.CLOSE)

    async def _keep_reading(self, socket, link):
        times, beat_at = deque(maxlen=121), time.monotonic()
        while True:
            # The slack is for a busy machine.
            left = beat_at + self.heartbeat_ms / 1000 + 10 - time.monotonic()
            try:
                received = await socket.receive(max(left, 0.01))
            except TimeoutError:
                return self._violations.append("no heartbeat")
            if received.type is not WSMsgType.TEXT:
                if received.type is WSMsgType.CLOSE and received.data in (1000, 1001):
                    self.sessions.pop(link.session_id, None)
                return None
            times.append(now := time.monotonic())
            self.received.append(frame := json.loads(received.data))
            beat_at = now if frame["op"] == 1 else beat_at
            if len(received.data.encode()) > 4096:
                self._refuse(link, 4002, "a payload over 4,096 bytes")
            elif len(times) > 120 and now - times[0] < 60:
                self._refuse(link, 4008, "over 120 payloads in a minute")
            elif not link.is_deaf:
                self._act(link, frame["op"], frame["d"])

    def _act(self, link, op, data):
        if op == 1:
            link.send(11)
        elif op not in (2, 6):
            self._refuse(link, 4001, f"the opcode {op}")
        elif link.session_id:
            self._refuse(link, 4005, "a second greeting")
        elif data["token"] != TOKEN:
            self._close(link, 4004)
        elif op == 2:
            self._identify(link, data)
        else:
            self._resume(link, data)

    def _identify(self, link, data):
        self.identifies_left -= 1
        is_early, self._identified_at = self._clock() - self._identified_at < 5, self._clock()
        if self.identifies_left <= 0:
            return self._refuse(link, 4004, "the day's last identify, which resets the token")
        if not {"os", "browser", "device"} <= data["properties"].keys():
            return self._refuse(link, 4002, "an identify without properties")
        if data["intents"] & CONTENT and not self.may_read_content:
            return self._close(link, 4014)
        if is_early:
            self._violations.append("two identifies in five seconds")
            return link.send(9, False)
        link.session_id = secrets.token_hex(8)
        self.sessions[link.session_id] = session = Session(data["intents"], link=link)
        ready = {"v": 10, "user": BOT, "application": {"id": BOT["id"], "flags": 0}}
        ready |= {"session_id": link.session_id, "resume_gateway_url": self.resume_url}
        self._dispatch(session, "READY", {**ready, "guilds": [{"id": GUILD, "unavailable": True}]})
        if session.intents & GUILDS:
            self._dispatch(session, "GUILD_CREATE", {"id": GUILD, "name": "Acme"})
        return None

    def _resume(self, link, data):
        session = self.sessions.get(data["session_id"])
        if not session or (not session.link and self._clock() - session.left_at > SESSION_SECONDS):
            return link.send(9, False)
        link.session_id, session.link = data["session_id"], link
        if not 0 <= data["seq"] <= len(session.events):
            return self._refuse(link, 4007, "a sequence number that was never sent")
        for frame in session.events[data["seq"] :]:
            link.outgoing.put_nowait(frame)
        return self._dispatch(session, "RESUMED", {})

    def _dispatch(self, session, name, data):
        frame = json.dumps({"op": 0, "d": data, "s": len(session.events) + 1, "t": name})
        session.events.append(frame)
        if session.link and not session.link.is_deaf:
            session.link.outgoing.put_nowait(frame)

    def _refuse(self, link, code, violation):
        self._violations.append(violation)
        self._close(link, code)

    def _close(self, link, code):
        if code in (4003, 4007, 4009):
            self.sessions.pop(link.session_id, None)
        link.outgoing.put_nowait(code)
