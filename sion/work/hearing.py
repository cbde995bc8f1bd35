"""Passing what members say to the agent on to its memory, where a dream may learn from it.

A message is queued in the write that takes its event, and leaves the queue once the log has it.
"""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace

from sion.agent import Runtime
from sion.agent.redaction import Redactor
from sion.channels import Event, service_of
from sion.channels.mentions import unquoted
from sion.errors import SionError
from sion.memory import corrections, record
from sion.memory.access import ReadOnly
from sion.memory.account import Account, load_account
from sion.memory.atoms import Origin
from sion.memory.contents import Contents
from sion.memory.entries import Task, about
from sion.profiles.memories import memory_of
from sion.profiles.store import Profile
from sion.work.board import Board
from sion.work.faults import cause_of
from sion.work.store import HEARD, TROUBLES, numbered

RETRY_SECONDS = 60
MEMORY = "memory"
"""The key of its trouble."""


class Heard(Struct, frozen=True):
    message: str
    identities: list[str]
    text: str
    at_seconds: float
    thread: str
    session: str | None
    is_to_agent: bool
    """If not, it counts only on a thread that the agent has worked on."""


def queue(board: Board, heard: Heard) -> None:
    board.store.put(HEARD, numbered(board.store.next_number(HEARD)), heard)


@dataclass
class Hearing:
    board: Board
    runtime: Runtime
    profile: Profile
    _account: Account | None = None
    """None while it cannot be read. Everyone's words are then queued, and sorted out later."""
    _retry_at: float = 0

    def notice(self, event: Event) -> None:
        """Once it is routed. What the member quotes is not the member's word."""
        author, board, account = event.author, self.board, self._account
        if not event.is_message or event.is_aside or author.is_bot:
            return
        identities = [f"{service_of(event.watch)}:{handle}" for handle in author.handles]
        if (account is None or account.resolve(identities)) and (text := unquoted(event.text)):
            item, at_seconds = board.open.get(event.thread), min(event.at_seconds, board.clock())
            where = event.thread, item.session if item else None, bool(item or event.addressed)
            queue(board, Heard(event.id, identities, text, at_seconds, *where))

    async def learn_members(self) -> None:
        """A fault is told by `pass_on`, once it keeps a message waiting."""
        try:
            self._account = await asyncio.to_thread(load_account)
        except SionError:
            self._account = None

    def is_due(self, now: float) -> bool:
        return self._retry_at <= now and self.board.store.first(HEARD, Heard) is not None

    async def pass_on(self) -> None:
        store = self.board.store
        try:
            queued = await asyncio.to_thread(store.scan, HEARD, Heard)
            account = await asyncio.to_thread(load_account)
            redact = await asyncio.to_thread(Redactor.load)
            said = [replace(each, text=redact(each.text)) for each in queued.values()]
            if any(account.resolve(each.identities) for each in said):
                async with memory_of(self.runtime, self.profile) as memory:
                    with suppress(ReadOnly):
                        await memory.change(lambda contents: _keep(contents, account, said))
            for key in queued:
                store.delete(HEARD, key)
            store.delete(TROUBLES, MEMORY)
        except Exception as error:  # the work goes on without it
            self._retry_at = self.board.clock() + RETRY_SECONDS
            trouble = f"what members say is not being remembered: {cause_of(error)}"
            if trouble != self.board.store.get(TROUBLES, MEMORY, str):
                self.board.store.put(TROUBLES, MEMORY, trouble)
                self.board.tell(trouble)
        await self.board.commit()


def _keep(contents: Contents, account: Account, said: Iterable[Heard]) -> None:
    for heard in said:
        on_thread = record.listing(contents, Task, about(Task.KIND, heard.thread))
        worked = None if heard.is_to_agent else next(on_thread, None)
        if (member := account.resolve(heard.identities)) and (heard.is_to_agent or worked):
            # Words to the agent may begin a session that does not exist yet.
            session = worked.entry.session if worked else heard.session
            origin = Origin(member.title, heard.at_seconds, session)
            corrections.keep(
                contents,
                member,
                heard.text,
                origin=origin,
                message=heard.message,
                place=heard.thread,
            )
