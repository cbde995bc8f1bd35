"""The trust routes' answers, from the node's own stores."""

import asyncio
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from msgspec.structs import asdict

from sion import api
from sion.api.subjects import Subject
from sion.ledger.fields import short
from sion.ledger.genesis import Genesis
from sion.ledger.objects import Kind
from sion.ledger.view import View
from sion.node.base import Node
from sion.node.bookkeeper import Bookkeeper
from sion.node.queries import NotFound, Proving, Queries, TooOld
from sion.store.records import Tables
from sion.trust import offer_book, record_book
from sion.trust.answers import (
    AgentRecord,
    ListedView,
    ListingAnswer,
    ListingView,
    OffersPage,
    OfferView,
    ReleaseHit,
    ReleasesPage,
)
from sion.trust.listings import BadListing, listing_id, read_listing
from sion.trust.reader import Unanswered
from sion.trust.records import Record, score, window_start

SEARCHES_MAX = 16
_HITS_AT_ONCE = 256

T = TypeVar("T")

_LISTING = Subject("listing", "", (Kind.INDEX,), read_listing, ListedView.of, ListedView)

_Ranked = tuple[float, tuple[bytes, bytes, str], bytes, float, Record]
"""The negated score, the tie break, the offer's key, its fit and its record."""


class NodeReader:
    def __init__(self, node: Node, bookkeeper: Bookkeeper) -> None:
        self._node, self._bookkeeper, self._store = node, bookkeeper, bookkeeper.store
        self._queries = Queries(node)
        self._searches = 0

    async def genesis(self) -> Genesis:
        return self._node.chain.genesis

    async def record(self, account: bytes, from_pulse: int | None) -> AgentRecord:
        await self._bookkeeper.caught_up()
        now = self._node.pulse
        start = window_start(now) if from_pulse is None else from_pulse
        if start > now:
            raise Unanswered(f"from_pulse is {start}, and it is only Pulse {now}", 400)

        if start < (history := self._node.chain.history).first_pulse:
            lack = f"it can count a record only with a from_pulse of {history.first_pulse} or more"
            raise Unanswered(str(TooOld(history, lack)), 503)

        # An id with marks is an account's, so the usual request needs no state and no thread.
        if record := self._store.read(partial(record_book.marked_record, account, start)):
            return AgentRecord.of(account, record, start, now)
        return await asyncio.to_thread(self._any_record, account, start, now)

    async def receipt(self, digest: bytes, since: int | None) -> api.ReceiptAnswer:
        try:
            return await asyncio.to_thread(self._queries.receipt, digest, Proving(since))
        except NotFound as error:
            raise Unanswered(str(error), 404) from None

    async def listing(
        self, owner: bytes, name: str, since: int | None, current: bool
    ) -> ListingAnswer:
        if current and self._node.pulse > self._node.certificate.header.pulse:
            await asyncio.wrap_future(self._node.submit([]))
        return await asyncio.to_thread(self._listing, owner, name, Proving(since))

    async def offers(self, words: str, start: int, limit: int, listings_only: bool) -> OffersPage:
        return await self._search(partial(self._page, words, start, limit, listings_only))

    async def releases(self, words: str, start: int, limit: int) -> ReleasesPage:
        return await self._search(partial(self._releases, words, start, limit))

    async def _search(self, page: Callable[[], T]) -> T:
        if self._searches >= SEARCHES_MAX:
            raise Unanswered(f"the node runs at most {SEARCHES_MAX} searches; ask again", 429)
        self._searches += 1
        try:
            await self._bookkeeper.caught_up()
            return await self._bookkeeper.run(page)
        finally:
            self._searches -= 1

    def _account_of(self, identifier: bytes) -> bytes:
        with self._node.chain.reading() as (state, _):
            agent = View(state.get).agent(identifier)
        return agent.charter.account if agent else identifier

    def _any_record(self, identifier: bytes, start: int, now: int) -> AgentRecord:
        account = self._account_of(identifier)
        record = self._store.read(lambda tables: record_book.kept_record(tables, account, start))
        record = record or record_book.summed_record(self._store, account, start)
        return AgentRecord.of(account, record, start, now)

    def _listing(self, owner: bytes, name: str, proving: Proving) -> ListingAnswer:
        owner = self._account_of(owner)
        absent = f"{short(owner)} has no listing named {name}"
        try:
            answer = self._queries.lookup(_LISTING, listing_id(owner, name).hex(), proving)
        except NotFound:
            raise Unanswered(absent, 404) from None
        except BadListing as error:
            raise Unanswered(f"{absent}: {error}", 404) from None
        return ListingAnswer(**asdict(answer))

    def _releases(self, words: str, start: int, limit: int) -> ReleasesPage:
        now, releases, end = self._node.pulse, self._bookkeeper.releases, start + limit
        ranked = releases.words.fits(words, end + 1)
        fits = dict(ranked[start:end])
        live = self._bookkeeper.read(releases, fits, now)
        hits = [ReleaseHit.of(x.info, x.release, fits[key]) for key, x in live.items() if x]
        return ReleasesPage(hits, end if end < len(ranked) else None, now)

    def _page(self, words: str, start: int, limit: int, listings_only: bool) -> OffersPage:
        """Looks at `limit` ranks, so a page is short where an agent is suspended."""
        now = self._node.pulse
        # Each record says where it starts, so a short history is no reason to hide the offers.
        since = max(window_start(now), self._node.chain.history.first_pulse)
        ranked = sorted(self._scored(words, listings_only, since), key=lambda each: each[:2])
        shown = ranked[start : start + limit]
        live = self._bookkeeper.read(
            self._bookkeeper.offers, [key for _, _, key, _, _ in shown], now
        )
        views = []
        for negated, _, key, fit, record in shown:
            standing = live[key]
            if standing and standing.agent.standing(now) == "active":
                offer, listing = standing.offer, standing.offer.listing
                views.append(
                    OfferView(
                        offer.agent.hex(),
                        offer.text,
                        -negated,
                        fit,
                        AgentRecord.of(offer.account, record, since, now),
                        ListingView.of(listing) if listing else None,
                        listing.encode() if listing else None,
                    )
                )
        return OffersPage(views, start + limit if start + limit < len(ranked) else None, now)

    def _scored(self, words: str, listings_only: bool, since: int) -> Iterator[_Ranked]:
        """Every offer that fits at all, since the worst fit can have the best record."""

        def weigh(fits: list[tuple[bytes, float]], tables: Tables) -> list[_Ranked]:
            weighed = []
            for key, fit in fits:
                if entry := offer_book.BOOK.entry(tables, key):
                    record = record_book.kept_record(tables, entry.account, since)
                    record = record or record_book.summed_record(self._store, entry.account, since)
                    weighed.append((-score(fit, record.trust), entry.tie_break, key, fit, record))
            return weighed

        fits = self._bookkeeper.offers.words.fits(words, prefix=offer_book.LISTING * listings_only)
        for at in range(0, len(fits), _HITS_AT_ONCE):
            yield from self._store.read(partial(weigh, fits[at : at + _HITS_AT_ONCE]))
