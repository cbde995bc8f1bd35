"""Every live card and listing: a search index of their words, and tables that say when they end.

An offer has a key: `c` and an agent's id, or `l` and a listing's. Events only say which offers to
read from the state again, so following one twice does no harm.
"""

from collections.abc import Iterable, Mapping
from itertools import islice, takewhile
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from sion.ledger.claims import ClaimIndexed, index_id
from sion.ledger.events import CardChanged, Event, Registered, Revoked, Spawned
from sion.ledger.view import Agent, View
from sion.store.records import Tables
from sion.trust.listings import KEY_PREFIX, BadListing, read_listing
from sion.trust.offers import Offer

if TYPE_CHECKING:
    from sion.search import Index

_OFFERS, _BY_END, _BY_ANCESTOR = "offers", "offers by end", "offers by ancestor"
TABLES = (_OFFERS, _BY_END, _BY_ANCESTOR)
ENDINGS_AT_ONCE = 1000

_CARD, _LISTING = b"c", b"l"


class Standing(Struct, frozen=True):
    """An offer that has not ended for good."""

    offer: Offer
    agent: Agent
    until: int


class Entry(Struct, array_like=True, gc=False):
    tie_break: tuple[bytes, bytes, str]
    until: int
    lineage: list[bytes]

    @property
    def account(self) -> bytes:
        return self.tie_break[1]


_decode_entry = msgspec.msgpack.Decoder(Entry).decode


def read_offer(view: View, key: bytes, now: int) -> Standing | None:
    if key.startswith(_CARD):
        agent, card = view.agent(key[1:]), view.card(key[1:])
        if agent is None:
            return None
        offer, until = (
            Offer(agent.id, agent.charter.account, card),
            agent.charter.caveats.expires_at,
        )
    else:
        try:
            listed = read_listing(view, key[1:], now)
        except BadListing:
            return None
        if listed is None:
            return None
        offer, agent = Offer.of(listed.listing), listed.agent
        until = min(listed.claim.state.valid_until, agent.charter.caveats.expires_at)
    return None if agent.revoked or now > until or not offer.text else Standing(offer, agent, until)


def touched_by(tables: Tables, events: Iterable[Event]) -> set[bytes]:
    keys = set()
    for event in events:
        match event:
            case Registered() | Spawned() | CardChanged():
                keys.add(_CARD + event.agent)
            case ClaimIndexed() if event.key.startswith(KEY_PREFIX):
                keys.add(_LISTING + index_id(event.issuer, event.key))
            case Revoked():
                keys.update(key for _, key in tables.scan(_BY_ANCESTOR, event.agent))
    return keys


def ended(tables: Tables, now: int) -> set[bytes]:
    """A bounded number of the offers whose last Pulse has passed."""
    past = takewhile(lambda item: int.from_bytes(item[0][:8]) < now, tables.scan(_BY_END))
    return {key for _, key in islice(past, ENDINGS_AT_ONCE)}


def entry(tables: Tables, key: bytes) -> Entry | None:
    stored = tables.get(_OFFERS, key)
    return _decode_entry(stored) if stored else None


def is_empty(tables: Tables) -> bool:
    return next(tables.scan(_OFFERS), None) is None


def update(tables: Tables, offers: Mapping[bytes, Standing | None]) -> None:
    for key, standing in offers.items():
        if old := entry(tables, key):
            tables.delete(_OFFERS, key)
            for table, place in _places(old, key):
                tables.delete(table, place)
        if standing:
            lineage = [each.id for each in standing.agent.lineage()]
            new = Entry(standing.offer.tie_break, standing.until, lineage)
            tables.put(_OFFERS, key, msgspec.msgpack.encode(new))
            for table, place in _places(new, key):
                tables.put(table, place, key)


def _places(entry: Entry, key: bytes) -> list[tuple[str, bytes]]:
    ancestors = ((_BY_ANCESTOR, ancestor + key) for ancestor in entry.lineage)
    return [(_BY_END, entry.until.to_bytes(8) + key), *ancestors]


class OfferWords:
    """The search index, which is not loaded until it is needed. For one thread at a time."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._index: Index | None = None

    def close(self) -> None:
        index, self._index = self._index, None
        if index is not None:
            index.close()

    def update(self, offers: Mapping[bytes, Standing | None]) -> None:
        """Durably."""
        index = self._open()
        for key in (key for key, standing in offers.items() if standing is None):
            index.remove(key.hex())
        index.add_many((key.hex(), each.offer.text) for key, each in offers.items() if each)
        index.commit()

    def fits(self, words: str, *, listings_only: bool) -> list[tuple[bytes, float]]:
        wanted = _LISTING.hex() if listings_only else ""
        hits = self._open().search(words, None)
        return [(bytes.fromhex(hit.id), hit.fit) for hit in hits if hit.id.startswith(wanted)]

    def _open(self) -> "Index":
        if self._index is None:
            from sion.search import Index

            self._index = Index(self.folder)
        return self._index
