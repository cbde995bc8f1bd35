"""Following an account's or a topic's deals from a stored cursor."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from sion import api
from sion.client import Client, NodeError
from sion.client.answers import event_of
from sion.ledger.deals import Deal, DealEvent
from sion.ledger.events import DEALS_TOPIC
from sion.store.records import Records, Tables

FEEDS_VERSION = 1
RECONNECT_SECONDS = 1

_CURSORS, _WATCHED = "cursors", "watched"


def open_feeds(folder: Path) -> Records:
    return Records(folder, FEEDS_VERSION, (_CURSORS, _WATCHED))


class Feed:
    """The deals that `wanted` picks from the events. Each stays watched until it is dropped.

    The cursor and the deals that it has passed are stored together, so a crash loses none.
    """

    def __init__(
        self,
        client: Client,
        records: Records,
        source: bytes,
        wanted: Callable[[DealEvent | Deal], bool],
    ) -> None:
        self._client, self._records, self._source, self._wanted = client, records, source, wanted
        self._cursor = int(records.get(_CURSORS, source) or 0)
        self._changes: dict[bytes, bool] = {}
        self._unsaved = False
        self._caught_up = asyncio.Event()
        self.news = asyncio.Event()

    def watched(self) -> set[bytes]:
        keys = self._records.read(
            lambda tables: [k for k, _ in tables.scan(_WATCHED, self._source)]
        )
        return {key.removeprefix(self._source) for key in keys}

    async def read(self) -> set[bytes]:
        """The deals that events have named since the last call."""
        named: set[bytes] = set()
        cursor, more = self._cursor, True
        while more:
            try:
                page = await self._client.events(cursor, api.EVENTS_PAGE_MAX, self._source)
            except NodeError as error:
                cursor = await self._bridge(cursor, named, error)
                continue
            events = (event_of(each) for each in page.events if each.kind.startswith("storage."))
            named |= {e.deal for e in events if isinstance(e, DealEvent) and self._wanted(e)}
            self._unsaved |= bool(page.events)
            cursor, more = page.next, page.more
        self._cursor = cursor
        self._changes |= dict.fromkeys(named, True)
        self._caught_up.set()
        return named

    async def _bridge(self, cursor: int, named: set[bytes], refusal: NodeError) -> int:
        """A node that joined from a snapshot lacks old events, but lists the deals themselves."""
        if refusal.status != 503:
            raise refusal
        if (oldest := (await self._client.events(None, 1, self._source)).history_from) <= cursor:
            raise refusal
        offers = self._source == DEALS_TOPIC
        async for found in self._client.deals(None if offers else self._source, only_open=offers):
            if found.value.status == ("Open" if offers else "Active") and self._wanted(found.value):
                named.add(found.id)
        return oldest

    def drop(self, deal: bytes) -> None:
        self._changes[deal] = False

    async def save(self) -> None:
        """Apart from `read`, so that a full disk stops no proof. Unsaved events are read again."""
        if self._unsaved or self._changes:
            changes = dict(self._changes)
            await asyncio.to_thread(self._records.write, partial(self._store, changes))
            self._changes = dict(self._changes.items() - changes.items())
            self._unsaved = False

    async def listen(self) -> None:
        """Sets `news` as events come. It only saves waiting, so `read` reports a lost node."""
        await self._caught_up.wait()
        while True:
            with suppress(NodeError):
                async for _ in self._client.follow(self._cursor, self._source):
                    self.news.set()
            await asyncio.sleep(RECONNECT_SECONDS)

    def _store(self, changes: dict[bytes, bool], tables: Tables) -> None:
        for deal, watched in changes.items():
            if watched:
                tables.put(_WATCHED, self._source + deal, b"")
            else:
                tables.delete(_WATCHED, self._source + deal)
        tables.put(_CURSORS, self._source, str(self._cursor).encode())
