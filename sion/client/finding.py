"""Reading records and listings, and finding an agent for a task."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from sion.client.connection import Connection, NodeError, Query
from sion.client.light import LightClient
from sion.client.lookups import Found
from sion.client.trust_reader import ClientReader
from sion.ledger.headers import BadProof
from sion.trust.answers import AgentRecord, ListingAnswer, OffersPage, OfferView, ReleasesPage
from sion.trust.attestations import EnclavePolicy, Verdict
from sion.trust.listings import Listed, Listing, listing_id, listing_name, read_listing
from sion.trust.offers import OFFERS_PAGE_MAX, Offer, check_query
from sion.trust.records import score


@dataclass(frozen=True)
class Match:
    offer: Offer
    fit: float
    record: AgentRecord
    enclave: Verdict | None
    """None unless it is a listing."""

    @property
    def score(self) -> float:
        return score(self.fit, self.record.exact_trust)


class Finding:
    _connection: Connection
    light: LightClient

    def trust_reader(self) -> ClientReader:
        """What `sion.trust.routes.TrustApi` needs to serve the trust routes from this node."""
        return ClientReader(self._connection)

    async def record(self, account: bytes, from_pulse: int | None = None) -> AgentRecord:
        """On the node's word. An agent's id stands for its account."""
        query: Query = {} if from_pulse is None else {"from_pulse": from_pulse}
        return await self._connection.get(f"/v1/trust/agents/{account.hex()}", AgentRecord, query)

    async def listing(self, owner: bytes, name: str) -> Found[Listed]:
        """Proven as a light client. Its absence is a `NodeError` with the status 404."""
        name = listing_name(name)
        path = f"/v1/trust/listings/{owner.hex()}/{name}"
        _, view, trust = await self.light.state(path, ListingAnswer)
        listed = read_listing(view, listing_id(owner, name), trust.header.pulse)
        if listed is None:
            raise BadProof("the node answered with a listing that its own proof says is absent")
        return Found(listed.claim.id, listed, listed.now, trust)

    async def releases(self, words: str, start: int = 0, limit: int = 10) -> ReleasesPage:
        """Of skills, on the node's word."""
        query: Query = {"q": check_query(words), "from": start, "limit": limit}
        return await self._connection.get("/v1/trust/releases", ReleasesPage, query)

    async def find(
        self,
        words: str,
        candidates: Sequence[Offer] | None = None,
        *,
        limit: int = 10,
        enclave: bool = False,
        max_per_1k_output: int | None = None,
        policy: EnclavePolicy | None = None,
    ) -> list[Match]:
        """The best of the candidates, or else of every live listing and card on the chain.

        `enclave` keeps only listings whose attestation passes `policy`, which is checked here.
        """
        check_query(words)
        listings_only = enclave or max_per_1k_output is not None
        if candidates is None:
            ranked = self._from_the_chain(words, limit, listings_only)
        else:
            ranked = self._among(words, candidates)
        matches: list[Match] = []
        async for offer, fit, record, now in ranked:
            verdict = None
            if listing := offer.listing:
                if (
                    max_per_1k_output is not None
                    and listing.terms.per_1k_output > max_per_1k_output
                ):
                    continue
                verdict = listing.enclave(policy or EnclavePolicy(), now)
            if not listings_only or (verdict and (verdict.accepted or not enclave)):
                matches.append(Match(offer, fit, record, verdict))
            if len(matches) >= limit:
                break
        return matches[:limit]

    async def _from_the_chain(
        self, words: str, limit: int, listings_only: bool
    ) -> AsyncIterator[tuple[Offer, float, AgentRecord, int]]:
        query: Query = {"q": words, "listings": int(listings_only)}
        start, size, seen = 0, max(1, min(limit, OFFERS_PAGE_MAX)), set()
        while True:
            query |= {"from": start, "limit": size}
            page = await self._connection.get("/v1/trust/offers", OffersPage, query)
            for view in page.offers:
                # Ranks can shift between two pages.
                if (offer := _offer(view)).tie_break not in seen:
                    seen.add(offer.tie_break)
                    yield offer, view.fit, view.record, page.pulse
            if page.next is None or page.next <= start:
                return
            start, size = page.next, OFFERS_PAGE_MAX

    async def _among(
        self, words: str, candidates: Sequence[Offer]
    ) -> AsyncIterator[tuple[Offer, float, AgentRecord, int]]:
        from sion.search import Index

        offers = list(dict.fromkeys(candidates))
        with Index() as index:
            index.add_many((str(number), offer.text) for number, offer in enumerate(offers))
            fits = [(offers[int(hit.id)], hit.fit) for hit in index.search(words, None)]
        records = await asyncio.gather(*(self.record(offer.account) for offer, _ in fits))
        matches = [Match(*fit, record, None) for fit, record in zip(fits, records, strict=True)]
        for match in sorted(matches, key=lambda each: (-each.score, each.offer.tie_break)):
            yield match.offer, match.fit, match.record, match.record.to_pulse


def _offer(view: OfferView) -> Offer:
    if view.encoded is None:
        return Offer(bytes.fromhex(view.agent), bytes.fromhex(view.record.agent), view.text)
    try:
        return Offer.of(Listing.decode(view.encoded))
    except ValueError:
        raise NodeError(
            "cannot read a listing that the node sent; it may need a newer sion"
        ) from None
