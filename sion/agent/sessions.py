"""Sessions, and the store that keeps them and their journals."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager
from enum import StrEnum
from pathlib import Path
from typing import Self, TypeVar, cast

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sion.agent.messages import Call, CallResult, Message, Reply
from sion.agent.policy import Level
from sion.errors import SionError
from sion.store.files import InUse, StoreError, locked, sion_home
from sion.store.records import Records, Tables

STORE_VERSION = 1
SESSION_ID_BYTES = 8

SESSIONS, MESSAGES, JOURNAL = "sessions", "messages", "journal"

T = TypeVar("T")


class SessionError(SionError):
    pass


class Status(StrEnum):
    RUNNING = "running"
    INTERRUPTED = "interrupted"
    """Never stored: a session that is stored as running, and that no process holds."""
    DONE = "done"
    NEEDS_APPROVAL = "needs approval"
    OUT_OF_TURNS = "out of turns"


class Decision(Struct, frozen=True):
    """A person's answer about one call: the one with this key, in this turn of the session."""

    key: str
    turn: int
    approved: bool
    by: str
    at_seconds: float


class SessionRecord(Struct, frozen=True, kw_only=True):
    """All of a session but its messages and journal. Ids are hex."""

    id: str
    chain: str
    agent: str
    wallet: str
    model: str | None
    level: Level
    turns_max: int
    system: str
    task: str
    started_seconds: float
    status: Status = Status.RUNNING
    decisions: tuple[Decision, ...] = ()


class SessionStore:
    """Every key starts with its session's id. A process opens a folder once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._records = Records(folder / "sessions", STORE_VERSION, (SESSIONS, MESSAGES, JOURNAL))

    @classmethod
    @asynccontextmanager
    async def open(cls, folder: Path | None = None) -> AsyncIterator[Self]:
        """By default in `$SION_HOME/agents`."""
        store = await asyncio.to_thread(cls, folder or sion_home() / "agents")
        try:
            yield store
        finally:
            await asyncio.to_thread(store._records.close)

    async def scan(self, table: str, prefix: str, kind: type[T]) -> list[T]:
        def read(tables: Tables) -> list[T]:
            found = tables.scan(table, prefix.encode())
            return [msgspec.json.decode(value, type=kind) for _, value in found]

        try:
            return await asyncio.to_thread(self._records.read, read)
        except msgspec.DecodeError as error:
            raise StoreError(
                f"a record in {self._folder} is damaged ({error}); restore a backup"
            ) from None

    async def write(self, writer: Callable[[Tables], None]) -> None:
        await asyncio.to_thread(self._records.write, writer)

    async def sessions(self) -> list[SessionRecord]:
        """Newest first."""
        records = await self.scan(SESSIONS, "", SessionRecord)
        records.sort(key=lambda record: record.started_seconds, reverse=True)
        return await asyncio.to_thread(lambda: list(map(self._as_it_stands, records)))

    async def find(self, text: str) -> SessionRecord:
        """The session with this id or unique prefix."""
        prefix = text.strip().lower()
        is_prefix = re.fullmatch(f"[0-9a-f]{{1,{2 * SESSION_ID_BYTES}}}", prefix)
        found = await self.scan(SESSIONS, prefix, SessionRecord) if is_prefix else []
        if not found:
            raise SessionError(
                f"there is no session {text[:40]!r}; `sion agent sessions` lists them"
            )
        if len(found) > 1:
            raise SessionError(f"{len(found)} sessions start with {prefix}; give more digits")
        return found[0]

    @asynccontextmanager
    async def create(self, record: SessionRecord, first: Message) -> AsyncIterator["Session"]:
        async with self._holding(record.id):
            session = Session(self, record, [])
            await session.save(first, record=record)
            yield session

    @asynccontextmanager
    async def take(self, text: str) -> AsyncIterator["Session"]:
        """A session that no other run can take meanwhile, in this process or another."""
        identifier = (await self.find(text)).id
        async with self._holding(identifier):
            # Read again, since its last holder may have changed it until now.
            record = await self.find(identifier)
            messages = await self.scan(MESSAGES, identifier, cast("type[Message]", Message))
            yield Session(self, record, messages)

    @asynccontextmanager
    async def _holding(self, identifier: str) -> AsyncIterator[None]:
        with ExitStack() as stack:
            try:
                await asyncio.to_thread(stack.enter_context, self._lock(identifier))
            except InUse:
                raise InUse(f"session {identifier} is running; wait until that run ends") from None
            yield

    def _lock(self, identifier: str) -> AbstractContextManager[None]:
        return locked(self._folder / "locks" / identifier, wait=False)

    def _as_it_stands(self, record: SessionRecord) -> SessionRecord:
        if record.status is not Status.RUNNING:
            return record
        try:
            with self._lock(record.id):
                return replace(record, status=Status.INTERRUPTED)
        except InUse:
            return record


class Session:
    """A session that this run holds. What it shows is already on disk."""

    def __init__(self, store: SessionStore, record: SessionRecord, stored: list[Message]) -> None:
        self.store = store
        self.record = record
        self.messages: list[Message] = []
        self.turn = 0
        """How many replies the model has given."""
        self.unanswered: list[Call] = []
        """The calls of the latest reply that have no result yet."""
        self._calls: list[str] = []
        self._results_start = 0
        for message in stored:
            self._place(message)

    async def save(self, *messages: Message, record: SessionRecord | None = None) -> None:
        """Appends messages and replaces the record, in one durable write."""
        identifier, start = self.record.id, len(self.messages)

        def write(tables: Tables) -> None:
            for number, message in enumerate(messages, start):
                key = f"{identifier}{number:08x}"
                tables.put(MESSAGES, key.encode(), msgspec.json.encode(message))
            if record:
                tables.put(SESSIONS, identifier.encode(), msgspec.json.encode(record))

        await self.store.write(write)
        self.record = record or self.record
        for message in messages:
            self._place(message)

    def _place(self, message: Message) -> None:
        """Results keep the order of their calls, though an approved call's is stored last."""
        if isinstance(message, CallResult):
            self.unanswered = [call for call in self.unanswered if call.id != message.call_id]
            earlier = set(self._calls[: self._calls.index(message.call_id)])
            answered = earlier - {call.id for call in self.unanswered}
            self.messages.insert(self._results_start + len(answered), message)
            return
        self.messages.append(message)
        if isinstance(message, Reply):
            self.turn += 1
            self.unanswered = list(message.calls)
            self._calls = [call.id for call in message.calls]
            self._results_start = len(self.messages)
