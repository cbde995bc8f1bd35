"""Which messages make a turn, and when it runs."""

import asyncio
from collections import deque
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from sion.channels.messages import Message
from sion.chat.bridge.admission import command_in
from sion.chat.bridge.options import Busy
from sion.chat.bridge.station import Station
from sion.chat.bridge.store import Heard
from sion.chat.bridge.turns import Turn, Turns

DEBOUNCES_MAX = 10
"""A burst that goes on for so many times the debounce is answered all the same."""


@dataclass
class _Lane:
    conversation: str
    door: asyncio.Lock
    """Its chat's. One of a chat's threads at a time queues for a slot, so chats take turns."""
    waiting: deque[Heard] = field(default_factory=deque)
    turn: Turn | None = None


class Lanes:
    """One for each conversation that has something to answer."""

    def __init__(self, station: Station, turns: Turns) -> None:
        self._station, self._turns = station, turns
        self._lanes: dict[str, _Lane] = {}
        self._doors = WeakValueDictionary[str, asyncio.Lock]()
        self._slots = asyncio.Semaphore(station.options.parallel)

    def add(self, heard: Heard) -> None:
        """Once it is stored."""
        station, address = self._station, heard.message.address
        conversation, command = station.conversation(address), command_in(heard.message)
        self._turns.unanswered[address.chat] += 1
        if command and command.name == "stop":
            self._stop(conversation, heard)
        elif command and command.is_immediate:
            station.start(self._turns.answer_at_once(heard))
        else:
            if not (lane := self._lanes.get(conversation)):
                door = self._doors.setdefault(address.chat, asyncio.Lock())
                self._lanes[conversation] = lane = _Lane(conversation, door)
                station.start(self._work_off(lane))
            lane.waiting.append(heard)
            if lane.turn and not command and station.options.busy is Busy.INTERRUPT:
                lane.turn.is_interrupted = True
                self._turns.cut_short(lane.turn)

    def _stop(self, conversation: str, heard: Heard) -> None:
        lane = self._lanes.get(conversation)
        if not (lane and (turn := lane.turn) and not turn.is_closing):
            self._station.start(self._turns.answer_stop(turn := Turn(conversation, [])))
        turn.stops.append(heard)
        if lane:
            turn.dropped += lane.waiting
            lane.waiting.clear()
        self._turns.cut_short(turn)

    async def _work_off(self, lane: _Lane) -> None:
        while lane.waiting:
            await self._let_burst_end(lane.waiting)
            async with lane.door:
                await self._slots.acquire()
            try:
                if lane.waiting:
                    lane.turn = Turn(lane.conversation, self._next_turn(lane.waiting))
                    await self._turns.take(lane.turn, lambda: self._news(lane.waiting))
            finally:
                lane.turn = None
                self._slots.release()
        del self._lanes[lane.conversation]

    async def _let_burst_end(self, waiting: deque[Heard]) -> None:
        setting, debounce_seconds = self._station.setting, self._station.options.debounce_seconds
        while waiting and not waiting[0].is_begun and not any(map(_is_command, waiting)):
            first, last = waiting[0], waiting[-1]
            ends = min(
                last.at_seconds + debounce_seconds,
                first.at_seconds + DEBOUNCES_MAX * debounce_seconds,
            )
            if (seconds := min(ends - setting.clock(), debounce_seconds)) > 0:
                await setting.sleep(seconds)
            if not waiting or waiting[-1] is last:
                return

    def _next_turn(self, waiting: deque[Heard]) -> list[Heard]:
        taken = [waiting.popleft()]
        while waiting and self._belong_together(taken[-1], waiting[0]):
            taken.append(waiting.popleft())
        return taken

    def _belong_together(self, earlier: Heard, later: Heard) -> bool:
        options = self._station.options
        if earlier.is_begun:
            return later.is_begun
        if _is_command(earlier) or _is_command(later):
            return False
        # A backlog is heard all at once, and a service may give whole seconds.
        written_apart = later.message.at_seconds - earlier.message.at_seconds - 1
        apart_seconds = max(later.at_seconds - earlier.at_seconds, written_apart, 0)
        return options.busy is not Busy.QUEUE or apart_seconds < options.debounce_seconds

    def _news(self, waiting: deque[Heard]) -> list[Heard]:
        """A command or a file waits for a turn of its own, and so does all that follows it."""
        taken: list[Heard] = []
        while waiting and self._station.options.busy is Busy.STEER:
            if _is_command(waiting[0]) or waiting[0].message.attachments:
                break
            if taken and not _are_one_text(taken[-1].message, waiting[0].message):
                break
            taken.append(waiting.popleft())
        return taken


def _are_one_text(earlier: Message, later: Message) -> bool:
    def setting(message: Message) -> tuple[object, ...]:
        return message.author, message.context, message.subject

    return setting(earlier) == setting(later) and not (earlier.is_relayed or later.is_relayed)


def _is_command(heard: Heard) -> bool:
    return command_in(heard.message) is not None
