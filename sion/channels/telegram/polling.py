"""Reading the bot's updates for all of its watches."""

import math
from collections.abc import Collection

import msgspec
from msgspec import Struct

from sion.channels import Event, Reading, Setting, Take
from sion.channels.telegram import NAME, chat_of
from sion.channels.telegram.api import Api, TelegramError
from sion.channels.telegram.events import event_of
from sion.channels.telegram.shapes import Message, User
from sion.channels.telegram.updates import Batch, Place, get_updates

LISTEN_SECONDS_MAX = 50
RETRY_SECONDS_FIRST = 5
RETRY_SECONDS_MAX = 300


class Cursor(Struct, frozen=True):
    """The service's. A watch's own is the time at which its reading started."""

    place: Place = Place()
    moved: dict[int, int] = {}


class Poller:
    def __init__(self, api: Api, setting: Setting) -> None:
        cursors = dict(setting.cursors)
        cursor = msgspec.json.decode(cursors.pop(NAME, b"{}"), type=Cursor)
        self.moved = cursor.moved
        """The new ids of groups that have become supergroups."""
        self._api = api
        self._clock = setting.clock
        self._place = cursor.place
        self._starts = {watch: float(start) for watch, start in cursors.items()}
        self._watches: dict[int, str] = {}
        self._bot: User | None = None
        self._polls = 0
        self._is_reading = False
        self._listen_until = self._retry_at = self._retry_seconds = 0.0

    async def poll(self, watches: Collection[str], take: Take, every_seconds: float) -> None:
        """The first returns at once, as it may be the only one. Each other listens for a while."""
        self._watches = {chat_of(watch): watch for watch in watches}
        self._starts = {watch: self._starts[watch] for watch in self._starts.keys() & watches}
        if self._polls:
            self._listen_until = self._clock() + min(every_seconds, LISTEN_SECONDS_MAX)
        self._polls += 1
        if self._is_reading or self._clock() < self._retry_at:
            return
        self._is_reading = True
        try:
            await self._read(take)
        except TelegramError as error:
            doubled = min(max(2 * self._retry_seconds, RETRY_SECONDS_FIRST), RETRY_SECONDS_MAX)
            self._retry_seconds = doubled
            self._retry_at = self._clock() + max(doubled, error.parameters.retry_after)
            await take(Reading(troubles={NAME: str(error)}))
        finally:
            self._is_reading = False

    async def _read(self, take: Take) -> None:
        bot = self._bot = self._bot or await self._api.call("getMe", {}, User)
        is_caught_up = False
        while True:
            polls, now = self._polls, self._clock()
            wait_seconds = max(math.ceil(self._listen_until - now), 0) if is_caught_up else 0
            batch = await get_updates(self._api, self._place.offset_for(bot, now), wait_seconds)
            await self._give(batch, bot, take, is_live=is_caught_up)
            # A poller that wins one short call may still lose the long one.
            if wait_seconds or now >= self._listen_until:
                self._retry_seconds = 0
            is_caught_up = batch.is_last
            has_waited_out = wait_seconds and batch.offset is None and polls == self._polls
            if is_caught_up and (has_waited_out or self._clock() >= self._listen_until):
                return

    async def _give(self, batch: Batch, bot: User, take: Take, *, is_live: bool) -> None:
        """A new watch starts at the queue's end. A live batch came after that end."""
        now, place = self._clock(), self._place
        new = [watch for watch in self._watches.values() if watch not in self._starts]
        starts = dict.fromkeys(new if batch.is_last else (), self._api.answered_seconds or now)
        for message in batch.messages:
            self._follow_move(message)
        events = self._events(batch, bot, self._starts | starts if is_live else self._starts)
        cursors = {watch: str(start).encode() for watch, start in starts.items()}
        if batch.offset is not None:
            place = Place(bot.id, batch.offset, now)
            cursors[NAME] = msgspec.json.encode(Cursor(place, self.moved))
        await take(Reading(events, cursors, {NAME: None}))
        self._place = place
        self._starts |= starts

    def _events(self, batch: Batch, bot: User, starts: dict[str, float]) -> list[Event]:
        followed = {new: self._watches.get(old) for old, new in self.moved.items()}
        events = []
        for message in batch.messages:
            watch = self._watches.get(message.chat.id) or followed.get(message.chat.id)
            if watch not in starts or (message.edit_date and message.date < starts[watch]):
                continue
            if event := event_of(message, watch, bot):
                events.append(event)
        return events

    def _follow_move(self, message: Message) -> None:
        """Both chats tell of it, in either order."""
        old = message.migrate_from_chat_id or message.chat.id
        new = message.migrate_to_chat_id or message.chat.id
        if old != new and old in self._watches:
            self.moved[old] = new
