"""A follower's duty: it runs the certified blocks, signs nothing and takes no transactions."""

from collections.abc import Sequence

import aiohttp

from sion import api
from sion._native.envelope import Envelope
from sion.ledger.governance import SignedDecision
from sion.ledger.headers import BadProof, Header
from sion.ledger.validators import ValidatorSet
from sion.node.cluster.catching_up import CatchUp, Offer
from sion.node.cluster.copy import Copy
from sion.node.cluster.sources import Source, SourceError
from sion.node.sequencer import Unavailable

ASK_SECONDS = 4


def public_offers(
    validators: ValidatorSet,
    own_position: int | None,
    session: aiohttp.ClientSession,
    named: Sequence[str],
) -> list[Offer]:
    """The nodes that the operator named, and the other validators' APIs."""
    members = enumerate(validators.members)
    listed = {each.url: at for at, each in members if each.url and at != own_position}
    return [
        Offer(Source(session, url), listed.get(url)) for url in dict.fromkeys([*named, *listed])
    ]


class Following:
    role: api.Role = "follower"
    clock_error_ms = 0

    def __init__(self, copy: Copy, catch_up: CatchUp, offers: list[Offer]) -> None:
        self._copy, self._catch_up, self._offers = copy, catch_up, offers
        self._validators, self._standing = copy.validators, catch_up.standings.of

    async def run(self) -> None:
        await self._catch_up.run(lambda: self._offers, waiting=True)

    def trouble(self) -> str | None:
        if self._answering():
            return None
        if not self._offers:
            return "the chain lists no node to follow; name one with --follow"
        faults = (self._standing(offer.source).fault for offer in self._offers)
        return next(filter(None, faults), "no node to follow has answered yet")

    def roster(self, own_url: str) -> list[api.ValidatorView]:
        heights = {each.position: self._standing(each.source).height for each in self._offers}
        return [
            api.ValidatorView(each.id.hex(), each.stake, each.url or None, heights.get(position))
            for position, each in enumerate(self._validators.members)
        ]

    async def order(
        self, requests: list[list[Envelope]], decision: SignedDecision | None = None
    ) -> list[bytes] | None:
        """It can only ask the nodes that it follows for a current block."""
        fault, query = "", {"current": "true"}
        for source in self._answering():
            try:
                anchor = await source.get("/v1/head", api.Anchor, query, seconds=ASK_SECONDS)
                if await self._reaches(Header.decode(anchor.certified_header).height):
                    return []
            except (SourceError, BadProof) as error:
                fault = str(error)
        raise Unavailable(fault or "the node cannot get a current block", untaken=True)

    async def _reaches(self, height: int) -> bool:
        copy = self._copy
        return await copy.changes.until(lambda: copy.final.height >= height, ASK_SECONDS)

    def _answering(self) -> list[Source]:
        """The one that showed the highest certificate first."""
        heights = [(self._standing(each.source).height, each.source) for each in self._offers]
        answering = [(height, source) for height, source in heights if height is not None]
        return [source for _, source in sorted(answering, key=lambda each: -each[0])]
