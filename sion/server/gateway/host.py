"""A profile's host: it connects outward to a gateway, and answers what it is handed."""

import asyncio
import dataclasses
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, ExitStack, nullcontext
from pathlib import Path
from weakref import WeakValueDictionary

import aiohttp

from sion.chat.chats import Chats
from sion.chat.commands import command_of
from sion.chat.exchange import Follower, NotAllowed, Outcome, Speaker, Words
from sion.client import NodeUnreachable
from sion.crypto.hashing import Domain
from sion.errors import SionError
from sion.profiles.store import Profile
from sion.server import messages
from sion.server.gateway import protocol as p
from sion.server.gateway.link import Link
from sion.server.gateway.place import Place, taken_place
from sion.server.gateway.reporting import Reporter, Sleep, is_passing, pauses
from sion.server.messages import MessageAnswer, SharedFile
from sion.server.refusals import Refused, refusal_of

FILES_BYTES_MAX = 8 << 20
"""In one answer."""

_GATEWAY = Domain("gateway url")


async def host(
    chats: Chats,
    profile: Profile,
    url: str,
    tell: Callable[[str], None],
    *,
    may_decide: bool = False,
    sleep: Sleep = asyncio.sleep,
) -> None:
    """Until it is cancelled, or refused in a way that waiting cannot mend."""
    url = p.gateway_url(url)
    # By its URL, since one gateway could call itself by another's name.
    tag = _GATEWAY.digest(url.encode())[:8].hex()
    with ExitStack() as stack:
        place = await asyncio.to_thread(stack.enter_context, taken_place(f"{profile.name}.{tag}"))
        # Every message that it holds may need a connection besides the poll's.
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
            link = Link(http, url, place.machine)
            await _Host(chats, profile, link, place, tag, tell, may_decide, sleep).run()


@dataclasses.dataclass
class _Host:
    chats: Chats
    profile: Profile
    link: Link
    place: Place
    tag: str
    tell: Callable[[str], None]
    may_decide: bool
    sleep: Sleep

    def __post_init__(self) -> None:
        self._held: dict[int, asyncio.Task[None]] = {}
        self._conversations = WeakValueDictionary[str, asyncio.Lock]()
        self._told = ""

    async def run(self) -> None:
        try:
            await self._stay_connected()
        except SionError:
            if self._held:  # Their callers still wait.
                await asyncio.wait(self._held.values())
            raise
        finally:
            for task in self._held.values():
                task.cancel()
            await asyncio.gather(*self._held.values(), return_exceptions=True)

    async def _stay_connected(self) -> None:
        waits, is_proven, offset = pauses(), False, 0
        while True:
            try:
                if not is_proven:
                    first = await self.link.prove(self.chats.runtimes, self.profile)
                    offset = await asyncio.to_thread(self.place.offset_for, first)
                    is_proven = True
                    self._tell_connected()
                for delivery in await self.link.poll(frozenset(self._held)):
                    self._begin(delivery, delivery.number + offset)
                self._tell_connected()
                waits = pauses()
                continue
            except NodeUnreachable as error:
                self._tell_once(f"waiting: {error}")
            except Refused as refused:
                is_lapsed = refused.status == 401  # by a restart, a rotation or a slow proof
                if not (is_lapsed or refused.status == 403 or is_passing(refused)):
                    raise
                is_proven &= not is_lapsed
                self._tell_once(f"waiting: {refused}")
            await self.sleep(next(waits))

    def _begin(self, delivery: p.Delivery, own_number: int) -> None:
        if (number := delivery.number) in self._held:
            return
        if len(self._held) >= p.HELD_MAX:
            raise Refused(429, "this host has no room for another message")
        self._held[number] = task = asyncio.create_task(self._handle(delivery, own_number))
        task.add_done_callback(lambda _: self._held.pop(number))

    async def _handle(self, delivery: p.Delivery, own_number: int) -> None:
        reporter, message = Reporter(self.link, delivery.number, self.sleep), delivery.message
        speaker = Speaker("a gateway's caller", f"gateway:{self.link.gateway}", self.may_decide)
        sent = self.chats.runtimes.shared.clock() - delivery.age_seconds
        words = dataclasses.replace(message.words(speaker), number=own_number, at_seconds=sent)
        reporting = asyncio.create_task(reporter.run())
        try:
            # Only the last answer can be given again, so the next turn waits for its report.
            async with self._in_order(message):
                reporter.end(await self._answer(message, words, reporter))
                await reporting
        finally:
            reporting.cancel()

    def _in_order(self, message: messages.MessageBody) -> AbstractAsyncContextManager[object]:
        if (command := command_of(message.text)) and command.is_immediate:
            return nullcontext()
        return self._conversations.setdefault(message.conversation, asyncio.Lock())

    async def _answer(
        self, message: messages.MessageBody, words: Words, reporter: Reporter
    ) -> MessageAnswer | p.Failure:
        name = message.conversation
        follower = messages.follower_of(name, reporter.emit) if message.stream else Follower()
        try:
            conversation = f"gateway:{self.tag}:{name}"
            outcome = await self.chats.turn(self.profile.name, conversation, [words], follower)
            return await asyncio.to_thread(_answer_of, name, outcome)
        except NotAllowed as error:
            return p.Failure(f"{error}; callers are approvers if the host has --approve", 403)
        except Exception as error:
            refused = refusal_of(error)
            return p.Failure(str(refused), refused.status)

    def _tell_connected(self) -> None:
        link = self.link
        self._tell_once(f"hosting {self.profile.name} at the gateway {link.gateway}, {link.url}")

    def _tell_once(self, line: str) -> None:
        if line != self._told:
            self._told = line
            self.tell(line)


def _answer_of(conversation: str, outcome: Outcome) -> MessageAnswer:
    """A caller cannot reach this machine, so files go along, as far as they fit. It blocks."""
    fitting: list[Path] = []
    others, room_bytes = [], FILES_BYTES_MAX
    for path in outcome.files:
        if (size := path.stat().st_size) <= room_bytes:
            room_bytes -= size
            fitting.append(path)
        else:
            others.append(SharedFile(path.name, size))
    outcome = dataclasses.replace(outcome, files=tuple(fitting))
    answer = messages.answer_of(conversation, outcome, inline=True)
    answer.files += others
    return answer
