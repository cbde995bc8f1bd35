"""A follower's duty: it runs the certified blocks, signs nothing and takes no transactions."""

import asyncio
from collections.abc import Sequence

import aiohttp

from sion import api
from sion._native.envelope import Envelope
from sion.ledger.governance import SignedDecision
from sion.ledger.headers import BadProof, Header
from sion.node.cluster.catching_up import CatchUp, Offer, probe
from sion.node.cluster.copy import Copy
from sion.node.cluster.sources import Source, SourceError
from sion.node.sequencer import Unavailable

SURVEY_SECONDS = 3
"""How often an idle follower looks whether another node has more than the one that it waits on."""
_RETRY_SECONDS = 0.5
_PACE_SECONDS = 0.02


def public_sources(
    copy: Copy, session: aiohttp.ClientSession, named: Sequence[str]
) -> list[tuple[str, Source]]:
    """The nodes that the operator named, and the validators' APIs."""
    listed = {each.url: each.id.hex() for each in copy.validators.members if each.url}
    names = {url: url for url in named} | listed
    return [(name, Source(session, url)) for url, name in names.items()]


class Following:
    role: api.Role = "follower"
    clock_error_ms = 0

    def __init__(self, copy: Copy, catch_up: CatchUp, sources: list[tuple[str, Source]]) -> None:
        self._copy, self._catch_up, self._sources = copy, catch_up, sources
        self._offers: list[Offer] = []
        self._upstream: Offer | None = None

    async def run(self) -> None:
        while True:
            self._offers = await probe(self._sources)
            await self._catch_up.take(self._offers, completing=True)
            level = [each for each in self._offers if each.height >= self._copy.final.height]
            self._upstream = next(iter(self._catch_up.best(level or self._offers)), None)
            self._copy.changes.tell()
            if self._upstream:
                await self._keep_up(self._upstream)
            await asyncio.sleep(_PACE_SECONDS if self._upstream else _RETRY_SECONDS)

    def trouble(self) -> str | None:
        if self._upstream:
            return None
        urls = ", ".join(source.url for _, source in self._sources[:4])
        return self._catch_up.fault or f"no node to follow answers (tried {urls or 'none'})"

    def roster(self, own_url: str) -> list[api.ValidatorView]:
        heights = {offer.name: offer.height for offer in self._offers}
        return [
            api.ValidatorView(
                each.id.hex(), each.stake, each.url or None, heights.get(each.id.hex())
            )
            for each in self._copy.validators.members
        ]

    async def order(
        self, requests: list[list[Envelope]], decision: SignedDecision | None = None
    ) -> list[bytes] | None:
        """It can only ask the node that it follows for a current block."""
        if self._upstream is None:
            return None
        try:
            anchor = await self._upstream.source.get("/v1/head", api.Anchor, {"current": "true"})
            height = Header.decode(anchor.certified_header).height
        except (SourceError, BadProof) as error:
            raise Unavailable(str(error), untaken=True) from None
        await self._copy.changes.until(lambda: self._copy.final.height >= height)
        return []

    async def _keep_up(self, upstream: Offer) -> None:
        """Until it has been quiet for a while, since it may be holding blocks back."""
        try:
            async with asyncio.timeout(SURVEY_SECONDS) as quiet:
                while await self._catch_up.take_page(upstream, len(self._offers), wait=True):
                    quiet.reschedule(asyncio.get_running_loop().time() + SURVEY_SECONDS)
            await asyncio.sleep(_RETRY_SECONDS)
        except TimeoutError:
            pass
        except (SourceError, BadProof) as error:
            self._catch_up.blame(upstream, error)
            self._upstream = None
