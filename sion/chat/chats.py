"""All of a process's conversations, whichever way they come in."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field

from sion.agent.redaction import Redactor
from sion.agent.together import read_together
from sion.chat import reading, wording
from sion.chat.commands import Command, command_of
from sion.chat.exchange import (
    Follower,
    NoProfile,
    NotAllowed,
    Outcome,
    Refused,
    Speaker,
    Unavailable,
    Words,
)
from sion.chat.files import Copies
from sion.chat.seat import Seat, record_of
from sion.chat.store import Chat, Rack, Shelf, Shelves
from sion.chat.turn import Stop, Turn
from sion.chat.watching import Watch
from sion.client import NodeUnreachable
from sion.errors import SionError
from sion.profiles.runtimes import Runtimes
from sion.profiles.store import Profile, ProfileError, Profiles
from sion.text import printable

__all__ = ["Chats", "NoProfile", "open_chats"]

TURNS_AT_ONCE_MAX = 512
TURNS_WAITING_MAX = 64
"""In one conversation."""
PATIENCE_SECONDS = 30
"""With a session that another process holds."""
PRUNING_SECONDS = 3600

_log = logging.getLogger(__name__)


@dataclass
class _Line:
    """A conversation's turns. It exists only while there are any."""

    order: asyncio.Lock = field(default_factory=asyncio.Lock)
    turns: int = 0
    stop: Stop | None = None
    """That of the turn under way."""


class Chats:
    def __init__(self, runtimes: Runtimes, shelves: Shelves, patience_seconds: float) -> None:
        self.runtimes = runtimes
        self._shelves = shelves
        self._patience_seconds = patience_seconds
        self._lines: dict[tuple[str, str], _Line] = {}
        self._pruned_seconds: dict[str, float] = {}
        self._room = asyncio.Semaphore(TURNS_AT_ONCE_MAX)

    async def turn(
        self,
        profile: str,
        conversation: str,
        words: Sequence[Words],
        follower: Follower = Follower(),  # noqa: B008
        *,
        prefix: str = "/",
    ) -> Outcome:
        """Turns of one conversation run in order, and those of others side by side.

        Several Words are one turn, and a command comes alone. Cancelling cuts the run short.
        Given again with their numbers, the Words go on with it, or give its Outcome again.
        Raises NoProfile, NotAllowed, Refused or Unavailable, each in words fit for a chat.
        """
        if not words:
            raise Refused("the message is empty; put it in words")
        first, now = words[0], self.runtimes.shared.clock()
        command = None if words[1:] or first.is_literal else command_of(first.text)
        watch = Watch(follower)
        for each in words:
            watch.notice(each)
        async with _in_words_for_a_chat(profile):
            if command and command.is_immediate:
                return await self._at_once(command, profile, conversation, first, watch, prefix)
            async with self._in_order(profile, conversation) as stop:
                seat, shelf = await self._seat(profile, conversation, first.speaker, prefix)
                written = now if first.at_seconds is None else first.at_seconds
                turn = Turn(seat, shelf, watch, stop, written, self._patience_seconds)
                return await (turn.obey(command, first) if command else turn.say(words))

    def stop(self, profile: str, conversation: str) -> bool:
        """Cuts a model off as it writes. A tool under way ends first. False if nothing runs."""
        line = self._lines.get(_key(profile, conversation))
        if line is None or line.stop is None:
            return False
        line.stop.wish()
        return True

    def is_running(self, profile: str, conversation: str) -> bool:
        return _key(profile, conversation) in self._lines

    async def session_of(self, profile: str, conversation: str) -> str | None:
        return (await self._load(profile, conversation))[2].session

    async def _at_once(
        self,
        command: Command,
        profile: str,
        conversation: str,
        words: Words,
        watch: Watch,
        prefix: str,
    ) -> Outcome:
        if command.name == "stop":
            said = "Stopping." if self.stop(profile, conversation) else "Nothing is running."
            return Outcome(await self.session_of(profile, conversation), said)
        seat, _ = await self._seat(profile, conversation, words.speaker, prefix)
        try:
            told = await reading.read(command, seat)
        except Refused as refusal:
            return Outcome(seat.session, wording.sentence(str(refusal)))
        if command.name == "status" and seat.record and not watch.may_show(seat.record):
            told = reading.without_sources(told)
        return Outcome(seat.session, wording.listed(told))

    @asynccontextmanager
    async def _in_order(self, profile: str, conversation: str) -> AsyncIterator[Stop]:
        with self._line(_key(profile, conversation)) as line:
            async with line.order:
                line.stop = Stop()
                try:
                    async with self._room:
                        yield line.stop
                finally:
                    line.stop = None

    @contextmanager
    def _line(self, key: tuple[str, str]) -> Iterator[_Line]:
        line = self._lines.setdefault(key, _Line())
        if line.turns > TURNS_WAITING_MAX:
            raise Unavailable(f"{TURNS_WAITING_MAX} messages wait here already; send it later")
        line.turns += 1
        try:
            yield line
        finally:
            line.turns -= 1
            if not line.turns:
                del self._lines[key]

    async def _seat(
        self, name: str, conversation: str, speaker: Speaker, prefix: str
    ) -> tuple[Seat, Shelf]:
        profile, shelf, chat = await self._load(name, conversation)
        runtime = await self.runtimes.of(profile)
        record = await record_of(runtime, profile, chat.session)
        return Seat(runtime, profile, chat, record, speaker, prefix), shelf

    async def _load(self, name: str, conversation: str) -> tuple[Profile, Shelf, Chat]:
        profile, rack = await read_together(self._open, name)
        shelf = rack.of(conversation)
        return profile, shelf, await shelf.read()

    def _open(self, name: str) -> tuple[Profile, Rack]:
        try:
            profile = Profiles().find(name)
        except ProfileError:
            profile = None
        if profile is None:
            raise NoProfile(f"there is no profile {name[:80]!r}")
        rack, now = self._shelves.rack(profile.name), self.runtimes.shared.clock()
        if now - self._pruned_seconds.get(profile.name, 0) > PRUNING_SECONDS:
            self._pruned_seconds[profile.name] = now
            Copies.of(profile.name).prune()
        return profile, rack


def _key(profile: str, conversation: str) -> tuple[str, str]:
    return profile.strip().lower(), conversation


@asynccontextmanager
async def _in_words_for_a_chat(profile: str) -> AsyncIterator[None]:
    """Other errors were written for the operator, who gets them in the log."""
    try:
        yield
    except (NoProfile, NotAllowed, Refused, Unavailable):
        raise
    except (SionError, OSError) as error:
        redact = await asyncio.to_thread(Redactor.load)
        _log.warning("profile %s: %s", printable(profile), printable(redact(str(error))))
        if isinstance(error, NodeUnreachable):
            raise Unavailable("my ledger's node does not answer; try again in a while") from error
        raise Unavailable("I cannot work just now, and my operator can see why") from error


@asynccontextmanager
async def open_chats(
    runtimes: Runtimes, patience_seconds: float = PATIENCE_SECONDS
) -> AsyncIterator[Chats]:
    """One for each process."""
    shelves = Shelves()
    try:
        yield Chats(runtimes, shelves, patience_seconds)
    finally:
        await asyncio.to_thread(shelves.close)
