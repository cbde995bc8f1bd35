"""Following an account's rooms: syncs, the gaps between them, and invitations."""

import asyncio
import json
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from msgspec import Raw

from sion.channels import SendFailed, Setting, Throttled
from sion.channels.adapters import Inlet
from sion.channels.cursors import Cursor, cursor_of, latest
from sion.channels.matrix.api import Api
from sion.channels.matrix.events import message_of
from sion.channels.matrix.rooms import Rooms
from sion.channels.matrix.shapes import Event, Events, Page, Sync, events_of
from sion.channels.messages import Message
from sion.channels.rest import ANSWER_SECONDS_MAX

POLL_SECONDS = 30
TIMELINE_MAX = 20
PAGE_EVENTS_MAX = 100
GAP_PAGES_MAX = 100
FIRST_SYNC_SECONDS_MAX = 120
JOIN_RETRY_SECONDS = 60
WARNED_ROOMS_MAX = 200

_NOTHING = {"not_types": ["*"]}
_TYPES = {"types": ["m.room.message", "m.room.encrypted", "m.room.member"]}


class _Cursor(Cursor):
    since: str = ""
    warned: tuple[str, ...] = ()
    """The rooms that were told that encrypted messages cannot be read."""


def _filter(timeline: object) -> str:
    room = {
        "timeline": timeline,
        "state": _NOTHING,
        "ephemeral": _NOTHING,
        "account_data": _NOTHING,
    }
    return json.dumps({"room": room, "presence": _NOTHING, "account_data": _NOTHING})


async def sync_afresh(api: Api) -> Sync:
    """Where the account's stream stands now, and all of its open invitations."""
    # A first sync never waits, but Synapse answers one that it has seen lately from a cache.
    query = {"filter": _filter({"limit": 1}), "timeout": secrets.randbelow(10_000)}
    return await api.call("GET", ["sync"], Sync, params=query, seconds=FIRST_SYNC_SECONDS_MAX)


async def join(api: Api, room: str) -> None:
    await api.call("POST", ("rooms", room, "join"), Raw, json={})


class Syncer:
    """For one connection."""

    def __init__(
        self,
        api: Api,
        rooms: Rooms,
        me: str,
        inlet: Inlet,
        setting: Setting,
        warn_of_encryption: Callable[[str], Awaitable[None]],
    ) -> None:
        self._api, self._rooms, self._me, self._inlet = api, rooms, me, inlet
        self._setting, self._warn_of_encryption = setting, warn_of_encryption
        self._cursor = cursor_of(inlet, _Cursor)
        self._joining: set[str] = set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            sync = await sync_afresh(self._api)
            await self._take([], self._cursor.since or sync.next_batch)
            self._note_invitations(sync, group)
            wait_seconds = 0
            while True:
                sync = await self._sync(wait_seconds, sync.next_batch)
                self._note_invitations(sync, group)
                messages = []
                for room, joined in sync.rooms.join.items():
                    messages += await self._read(room, joined.timeline)
                await self._take(messages, sync.next_batch)
                self._inlet.caught_up()
                wait_seconds = POLL_SECONDS

    async def _sync(self, wait_seconds: int, newest: str) -> Sync:
        query = {
            "filter": _filter({**_TYPES, "limit": TIMELINE_MAX}),
            "since": self._cursor.since,
            "timeout": wait_seconds * 1000,
        }
        seconds = POLL_SECONDS + ANSWER_SECONDS_MAX
        try:
            return await self._api.call("GET", ["sync"], Sync, params=query, seconds=seconds)
        except SendFailed as error:
            if error.status == 400:  # the homeserver no longer knows the token, as after a move
                await self._take([], newest)
            raise

    async def _take(self, messages: list[Message], since: str) -> None:
        self._cursor.since = since
        await self._inlet.take(messages, bytes(self._cursor))

    async def _read(self, room: str, timeline: Events) -> list[Message]:
        events, messages = events_of(timeline.events), []
        if timeline.limited:
            self._rooms.forget(room)
        if timeline.limited and timeline.prev_batch:
            events = await self._back(room, timeline.prev_batch, self._cursor.since) + events
        for event in events:
            self._rooms.note(room, event)
        if any(each.makes(self._me, "join") for each in events):
            events = await self._since_welcome(room, events, timeline.prev_batch)
        for event in events:
            if event.type == "m.room.encrypted" and event.sender != self._me:
                await self._warn_once(room)
            elif message := await message_of(event, room, self._rooms, self._me):
                messages.append(message)
        return messages

    async def _since_welcome(
        self, room: str, events: list[Event], start: str | None
    ) -> list[Event]:
        """A new room comes with its history. In a direct one, people write before it is joined."""
        self._rooms.forget(room)
        welcome = "invite" if await self._rooms.is_direct(room) else "join"
        if start and not any(each.makes(self._me, welcome) for each in events):
            known = {each.event_id for each in events}
            older = await self._back(room, start, None, pages_max=1)
            events = [each for each in older if each.event_id not in known] + events
        for membership in (welcome, "join"):
            if found := [at for at, each in enumerate(events) if each.makes(self._me, membership)]:
                return events[found[-1] :]
        return events

    async def _back(
        self, room: str, start: str, end: str | None, pages_max: int = GAP_PAGES_MAX
    ) -> list[Event]:
        """Those between two tokens, oldest first."""
        query = {"dir": "b", "limit": PAGE_EVENTS_MAX, "filter": json.dumps(_TYPES)}
        query |= {"to": end} if end else {}
        events: list[Event] = []
        for _ in range(pages_max):
            path = ("rooms", room, "messages")
            page = await self._api.find(path, Page, params={**query, "from": start}) or Page()
            events += events_of(page.chunk)
            if not page.end or page.end == start:
                break
            start = page.end
        return events[::-1]

    async def _warn_once(self, room: str) -> None:
        warned = self._cursor.warned
        if room not in warned and (room in self._inlet.chats or await self._rooms.is_direct(room)):
            with suppress(SendFailed, Throttled):  # the next encrypted message tries again
                await self._warn_of_encryption(room)
                self._cursor.warned = latest(warned, [room], WARNED_ROOMS_MAX)

    def _note_invitations(self, sync: Sync, group: asyncio.TaskGroup) -> None:
        for room, invited in sync.rooms.invite.items():
            state = events_of(invited.invite_state.events)
            is_direct = any(each.state_key == self._me and each.content.is_direct for each in state)
            if room not in self._joining:
                self._joining.add(room)
                accepting = group.create_task(self._accept(room, is_direct))
                accepting.add_done_callback(partial(self._end_joining, room))

    def _end_joining(self, room: str, _: object) -> None:
        self._joining.remove(room)

    async def _accept(self, room: str, is_direct: bool) -> None:
        """Apart from the syncs, since the room's own server may be slow or gone."""
        chats = self._inlet.chats
        while not (is_direct or room in chats):
            chats = await self._inlet.other_chats(chats)
        while True:
            try:
                return await join(self._api, room)
            except Throttled as pause:
                await self._setting.sleep(max(pause.wait_seconds, 1))
            except SendFailed as error:
                if error.final:
                    return None
                await self._setting.sleep(JOIN_RETRY_SECONDS)
