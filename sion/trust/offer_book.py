"""Every live card and listing.

An offer has a key: `c` and an agent's id, or `l` and a listing's. Events only say which offers to
read from the state again, so following one twice does no harm.
"""

from collections.abc import Iterable

from msgspec import Struct

from sion.ledger.claims import ClaimIndexed, index_id
from sion.ledger.events import CardChanged, Event, Registered, Revoked, Spawned
from sion.ledger.view import Agent, View
from sion.store.records import Tables
from sion.trust.books import Book, Entry
from sion.trust.listings import KEY_PREFIX, BadListing, read_listing
from sion.trust.offers import Offer

BOOK = Book("offers")
CARD, LISTING = b"c", b"l"


class Standing(Struct, frozen=True):
    """An offer that has not ended for good."""

    offer: Offer
    agent: Agent
    until: int

    @property
    def text(self) -> str:
        return self.offer.text

    @property
    def entry(self) -> Entry:
        return Entry(self.offer.tie_break, self.until, [each.id for each in self.agent.lineage()])


def read_offer(view: View, key: bytes, now: int) -> Standing | None:
    if key.startswith(CARD):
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
                keys.add(CARD + event.agent)
            case ClaimIndexed() if event.key.startswith(KEY_PREFIX):
                keys.add(LISTING + index_id(event.issuer, event.key))
            case Revoked():
                keys |= BOOK.below(tables, event.agent)
    return keys
