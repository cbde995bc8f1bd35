"""A session with Discord: begun or resumed, and caught up from history where it is new."""

import asyncio
import sys
from contextlib import AsyncExitStack

from msgspec import Struct

from sion.channels import SendFailed, Setting, Throttled
from sion.channels.adapters import Inlet
from sion.channels.cursors import Cursor, cursor_of, latest
from sion.channels.discord.api import Api
from sion.channels.discord.events import Interpreter
from sion.channels.discord.gateway import Connection, Frame, Op, connect
from sion.channels.discord.history import pages_after
from sion.channels.discord.shapes import Post, User, seconds_of, snowflake_at
from sion.channels.feed import GAP_SECONDS_MAX
from sion.channels.messages import Message
from sion.channels.rest import PAUSE_SECONDS_MAX, well_formed

INTENTS = 1 << 0 | 1 << 9 | 1 << 12 | 1 << 15
"""Servers, their messages, direct messages, and messages' content."""
SESSIONS_SPARED = 100
"""Of a day's 1,000, after which Discord resets the token."""
SESSION_GAP_SECONDS = 5
OVERLAP_SECONDS = 10
"""Channels' messages do not arrive in the order of their ids."""
DIRECT_CHATS_MAX = 200
WANTED_CHATS_MAX = 1000


class _Session(Struct):
    session_id: str
    resume_gateway_url: str


class _Cursor(Cursor):
    session: _Session | None = None
    sequence: int = 0
    identified_seconds: float = 0
    first_seconds: float = 0
    """When listening began, by Discord's clock. Nothing earlier is read."""
    heard_seconds: float = 0
    """When the latest message was sent, of those before which none is missing."""
    is_behind: bool = False
    direct_chats: tuple[str, ...] = ()
    """The latest last. Discord lists none for a bot."""
    wanted_chats: tuple[str, ...] = ()
    """Also by earlier processes, since all chats have one `heard_seconds`."""


class _Allowance(Struct):
    remaining: int
    reset_after: float


class _Gateway(Struct):
    url: str
    session_start_limit: _Allowance


class Hearing:
    def __init__(self, api: Api, me: User, inlet: Inlet, setting: Setting) -> None:
        self._api, self._inlet, self._setting = api, inlet, setting
        self._interpreter = Interpreter(api, me, setting.clock)
        self._cursor = cursor_of(inlet, _Cursor)

    async def run(self) -> None:
        """For one connection."""
        async with AsyncExitStack() as stack:
            session = self._cursor.session
            connection = await (self._resume(session, stack) if session else self._begin(stack))
            try:
                async with asyncio.TaskGroup() as tasks:
                    noting = tasks.create_task(self._note_chats())
                    while event := await connection.next_event():
                        await self._hear(event)
                    noting.cancel()
            finally:
                if connection.ended_session:
                    self._cursor.session = None
                    await self._take([])

    async def _note_chats(self) -> None:
        chats = frozenset[str]()
        while True:
            chats = await self._inlet.other_chats(chats)
            self._cursor.wanted_chats = latest(self._cursor.wanted_chats, chats, WANTED_CHATS_MAX)
            await self._take([])

    async def _begin(self, stack: AsyncExitStack) -> Connection:
        cursor, clock = self._cursor, self._setting.clock
        if 0 <= (since_last := clock() - cursor.identified_seconds) < SESSION_GAP_SECONDS:
            await self._setting.sleep(SESSION_GAP_SECONDS - since_last)
        gateway = await self._api.call("GET", "gateway/bot", _Gateway)
        if (allowance := gateway.session_start_limit).remaining <= SESSIONS_SPARED:
            raise Throttled(
                f"the bot may connect only {allowance.remaining} more times today before Discord "
                "resets its token, so sion waits; stop whatever else keeps connecting as this bot",
                min(allowance.reset_after / 1000, PAUSE_SECONDS_MAX),
            )
        connection = await stack.enter_async_context(connect(self._api.rest, gateway.url, None))
        properties = {"os": sys.platform, "browser": "sion", "device": "sion"}
        identity = {"token": self._api.token, "intents": INTENTS, "properties": properties}
        await connection.send(Op.IDENTIFY, identity)
        cursor.identified_seconds = clock()
        await self._take([])
        return connection

    async def _resume(self, session: _Session, stack: AsyncExitStack) -> Connection:
        rest, sequence = self._api.rest, self._cursor.sequence
        try:
            connecting = connect(rest, session.resume_gateway_url, sequence)
            connection = await stack.enter_async_context(connecting)
        except (SendFailed, TimeoutError):
            gateway = await self._api.call("GET", "gateway/bot", _Gateway)
            connection = await stack.enter_async_context(connect(rest, gateway.url, sequence))
        resumed = {"token": self._api.token, "session_id": session.session_id, "seq": sequence}
        await connection.send(Op.RESUME, resumed)
        return connection

    async def _hear(self, event: Frame) -> None:
        cursor, is_edit = self._cursor, event.t == "MESSAGE_UPDATE"
        if event.t == "READY":
            cursor.session = well_formed(event.d, _Session)
            cursor.is_behind = bool(cursor.first_seconds)
            cursor.first_seconds = cursor.first_seconds or self._api.answered_seconds
            cursor.identified_seconds = self._setting.clock()
        if is_greeting := event.t in ("READY", "RESUMED"):
            cursor.sequence = event.s or cursor.sequence
            await self._take([])
        if cursor.is_behind:
            await self._catch_up()
        if is_greeting:
            self._inlet.caught_up()
        elif (is_edit or event.t == "MESSAGE_CREATE") and (post := well_formed(event.d, Post)):
            message = await self._interpreter.message_of(post, is_edit=is_edit)
            # Only now, since the cursor may be stored while a message is looked into.
            cursor.sequence = event.s or cursor.sequence
            cursor.heard_seconds = max(cursor.heard_seconds, seconds_of(post.id))
            # A link's preview or a pin is an update too.
            if message and (post.edited_timestamp or not is_edit):
                await self._take([message])

    async def _catch_up(self) -> None:
        """Live events wait meanwhile, so that each chat's messages stay in order."""
        cursor, now = self._cursor, self._api.answered_seconds
        start = max(
            cursor.first_seconds, cursor.heard_seconds - OVERLAP_SECONDS, now - GAP_SECONDS_MAX
        )
        chats = self._inlet.chats.union(cursor.wanted_chats, cursor.direct_chats)
        async for posts in pages_after(self._api, chats, snowflake_at(start)):
            messages = [await self._interpreter.message_of(each) for each in posts]
            await self._inlet.take([each for each in messages if each])
        cursor.is_behind = False
        await self._take([])

    async def _take(self, messages: list[Message]) -> None:
        cursor = self._cursor
        direct = (each.address.chat for each in messages if each.is_direct)
        cursor.direct_chats = latest(cursor.direct_chats, direct, DIRECT_CHATS_MAX)
        await self._inlet.take(messages, bytes(cursor))
