"""For a socket that keeps nothing: what it gives, in order behind what each chat's history shows
to have been said while none was open."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from msgspec import field

from sion.channels import SendFailed, Setting, Throttled
from sion.channels.adapters import Inlet
from sion.channels.cursors import Cursor, cursor_of, latest
from sion.channels.messages import Message

GAP_SECONDS_MAX = 7 * 24 * 3600
"""Less than the inbox remembers, which drops what is read twice."""
OVERLAP_SECONDS = 60
"""Events come out of order, so one may be lost though a later one was stored."""
WAITING_MAX = 1000
DIRECT_CHATS_MAX = 50
"""Each takes a request at every connection, while new messages wait."""

T = TypeVar("T")


@dataclass(frozen=True)
class Backlog:
    messages: list[Message]
    newest_seconds: float
    """By the service's clock. The chat holds nothing older that was left out."""


class _Cursor(Cursor):
    spans: dict[str, tuple[float, float]] = field(default_factory=dict)
    """By chat: where its reading began, and how far it has come."""
    direct_chats: tuple[str, ...] = ()
    """Those that have a span only because someone wrote there, such as paired ones."""


@dataclass(frozen=True)
class _Pushed(Generic[T]):
    event: T
    confirm: Callable[[], Awaitable[None]] | None


async def unhurried(act: Callable[[], Awaitable[T]], setting: Setting) -> T:
    """It waits out every pause, since a reading of many pages might otherwise never end."""
    while True:
        try:
            return await act()
        except Throttled as pause:
            await setting.sleep(max(pause.wait_seconds, 1))


class Feed(Generic[T]):
    """`backlog_of` takes a chat and a time, or None if only its `newest_seconds` is asked for."""

    def __init__(
        self,
        inlet: Inlet,
        setting: Setting,
        message_of: Callable[[T], Awaitable[Message | None]],
        backlog_of: Callable[[str, float | None], Awaitable[Backlog]],
    ) -> None:
        self._inlet, self._clock = inlet, setting.clock
        self._message_of, self._backlog_of = message_of, backlog_of
        self._cursor = cursor_of(inlet, _Cursor)
        self._waiting = asyncio.Queue[_Pushed[T] | None](WAITING_MAX)
        self._is_connected = False
        self._current: set[str] = set()
        """The chats in which nothing is missing, and whose spans may therefore grow."""
        self._refused: set[str] = set()

    async def run(self, receiving: Coroutine[Any, Any, None]) -> None:
        """Until that has returned, and all that it pushed is stored."""
        async with asyncio.TaskGroup() as tasks:
            helpers = [tasks.create_task(each) for each in (self._store(), self._follow_chats())]
            await receiving
            await self._waiting.join()
            for helper in helpers:
                helper.cancel()

    async def connected(self) -> None:
        """Each time that a socket has opened, before its first event."""
        self._is_connected, self._current = True, set()
        await self._waiting.put(None)

    async def push(self, event: T, confirm: Callable[[], Awaitable[None]] | None = None) -> None:
        """`confirm` is called once the event's message is stored, if it has one."""
        await self._waiting.put(_Pushed(event, confirm))

    async def _follow_chats(self) -> None:
        chats = self._inlet.chats
        while True:
            chats = await self._inlet.other_chats(chats)
            if self._is_connected:
                await self._waiting.put(None)

    async def _store(self) -> None:
        while True:
            batch = [await self._waiting.get()]
            batch += [self._waiting.get_nowait() for _ in range(self._waiting.qsize())]
            pushed = list(filter(None, batch))
            messages = [found for each in pushed if (found := await self._message_of(each.event))]
            # A message from a chat that was refused may mean that the account was let in.
            self._current -= self._refused & {message.address.chat for message in messages}
            # Also chats that only an earlier process wanted, so that theirs stay in order too.
            while missing := self._inlet.chats.union(self._cursor.spans) - self._current:
                await self._fill(min(missing))
            for message in messages:
                self._note(message)
            await self._inlet.take(messages, bytes(self._cursor))
            for each in pushed:
                if each.confirm:
                    await each.confirm()
            if self._inlet.chats <= self._current:
                self._inlet.caught_up()
            for _ in batch:
                self._waiting.task_done()

    async def _fill(self, chat: str) -> None:
        current, since = self._current, None
        if span := self._cursor.spans.get(chat):
            since = max(span[0], span[1] - OVERLAP_SECONDS, self._clock() - GAP_SECONDS_MAX)
        try:
            backlog = await self._backlog_of(chat, since)
        except SendFailed as error:
            if not error.final:  # a chat that the account may not read holds up no other
                raise
            self._refused.add(chat)
            self._inlet.note_trouble(chat, f"its history cannot be read: {error}")
            if chat not in self._inlet.chats:
                self._cursor.spans.pop(chat, None)
        else:
            self._refused.discard(chat)
            self._inlet.note_trouble(chat, None)
            self._reach(chat, backlog.newest_seconds)
            messages = sorted(backlog.messages, key=lambda message: message.at_seconds)
            await self._inlet.take(messages, bytes(self._cursor))
        current.add(chat)

    def _note(self, message: Message) -> None:
        cursor, chat = self._cursor, message.address.chat
        if message.is_edit or chat in self._refused:
            return
        if message.is_direct and (chat in cursor.direct_chats or chat not in cursor.spans):
            self._reach(chat, message.at_seconds)
            before = cursor.direct_chats
            cursor.direct_chats = latest(before, [chat], DIRECT_CHATS_MAX)
            for dropped in {*before, chat}.difference(cursor.direct_chats, self._inlet.chats):
                cursor.spans.pop(dropped, None)
        elif chat in self._current:
            self._reach(chat, message.at_seconds)

    def _reach(self, chat: str, seconds: float) -> None:
        start, end = self._cursor.spans.get(chat, (seconds, seconds))
        self._cursor.spans[chat] = start, max(end, seconds)
