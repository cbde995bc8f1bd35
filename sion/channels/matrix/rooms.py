"""Who is in a room, and single events of its past."""

from collections.abc import Callable

from msgspec import Raw

from sion.channels.matrix.api import Api
from sion.channels.matrix.shapes import Event, Page, events_of
from sion.channels.recent import Recent
from sion.channels.rest import well_formed

_PRESENT = ("join", "invite")


class Rooms:
    def __init__(self, api: Api, clock: Callable[[], float]) -> None:
        self._api = api
        self._members = Recent[dict[str, str]](clock, 3600)

    async def members(self, room: str) -> dict[str, str]:
        """The names, by id, of those who have joined or are invited. None to an outsider."""
        if (members := self._members.get(room)) is None:
            query = {"not_membership": "leave"}
            page = await self._api.find(("rooms", room, "members"), Page, params=query)
            members = self._members.put(room, {})
            for event in events_of(page.chunk if page else ()):
                self.note(room, event)
        return members

    async def is_direct(self, room: str) -> bool:
        """Its maker's word would not do, since anyone can call a crowded room direct."""
        return len(await self.members(room)) == 2

    def note(self, room: str, event: Event) -> None:
        members = self._members.get(room)
        if event.type == "m.room.member" and event.state_key and members is not None:
            if event.content.membership in _PRESENT:
                members[event.state_key] = event.content.displayname or event.state_key
            else:
                members.pop(event.state_key, None)

    def forget(self, room: str) -> None:
        self._members.forget(room)

    async def event(self, room: str, event_id: str) -> Event | None:
        if not (event_id.startswith("$") and len(event_id) <= 255 and event_id.isprintable()):
            return None
        raw = await self._api.find(("rooms", room, "event", event_id), Raw)
        return well_formed(raw, Event) if raw else None
