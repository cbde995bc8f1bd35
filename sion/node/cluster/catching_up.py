"""Taking certified blocks from other nodes, any of which may lie, hang or be gone."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from sion.cancelling import to_the_end
from sion.errors import SionError
from sion.ledger.headers import BadProof, Certificate
from sion.node.cluster.copy import Copy, Diverged, Irreproducible
from sion.node.cluster.sources import Source, SourceError
from sion.node.feed import WAIT_SECONDS, Feed
from sion.node.logs import note, warn

NEW_NODE_BLOCKS = 16
"""A node with no blocks yet takes a snapshot if it is further behind than this."""
PAGE_SECONDS = 30
HEDGE_SECONDS = 0.5
"""While no page comes, one more source is asked after each such time."""
PULLS_MAX = 8
REST_SECONDS = 0.25
"""For a source that brought nothing. It doubles with each failure, up to 16 times."""
SHUN_SECONDS = 600
LACKING_SECONDS = 3
"""How long the other sources get to bring blocks that some no longer have."""
_TICK_SECONDS = 0.05


@dataclass(frozen=True)
class Offer:
    source: Source
    position: int | None
    """Of the validator that answers there. None for a node that the operator named."""


class NeedsSnapshot(SionError):
    def __init__(self, sources: list[Source]) -> None:
        super().__init__("the node is too far behind to take blocks")
        self.sources = sources


class Reopen(SionError):
    """The state in memory is spoilt, and what is stored is sound."""


@dataclass
class Standing:
    """What a node remembers of a source, also after it has reopened its chain."""

    asked_at: float = 0
    rests_until: float = 0
    failures: int = 0
    fault: str = ""
    height: int | None = None
    """Of the certificate that it last gave, unless it has failed since."""
    spoilt_height: int | None = None
    """That of a block of its that did not give the certified header."""
    position: int | None = None
    no_snapshot_until: float = 0


@dataclass
class Standings:
    by_url: defaultdict[str, Standing] = field(default_factory=lambda: defaultdict(Standing))

    def of(self, source: Source) -> Standing:
        return self.by_url[source.url]


class CatchUp:
    """Sources take turns, so none sets the pace. Only a certificate shows how far the chain is."""

    def __init__(
        self,
        copy: Copy,
        standings: Standings,
        snapshot_after: int | None,
        on_checked: Callable[[Certificate], None] = lambda _: None,
    ) -> None:
        self._copy, self.standings, self._on_checked = copy, standings, on_checked
        self._snapshot_after, self._validators = snapshot_after, copy.validators
        self._pulls: dict[str, asyncio.Task[None]] = {}
        self._adopting = 0
        self._lacking: dict[str, tuple[float, int, Offer]] = {}
        """The sources without the next block: since when, and after which height."""

    async def run(self, offers: Callable[[], list[Offer]], *, waiting: bool = False) -> None:
        """Asks whichever are offered. With `waiting`, a source answers once it has a new block."""
        hedge_at = 0.0
        try:
            while True:
                now, offered = time.monotonic(), offers()
                due = not self._adopting and now >= hedge_at and len(self._pulls) < PULLS_MAX
                if due and (offer := self._next_of(offered)):
                    self._pulls[offer.source.url] = asyncio.create_task(self._pull(offer, waiting))
                    hedge_at = now + HEDGE_SECONDS
                if self._pulls:
                    seconds = hedge_at - now if hedge_at > now else HEDGE_SECONDS
                    await asyncio.wait(
                        self._pulls.values(), timeout=seconds, return_when=asyncio.FIRST_COMPLETED
                    )
                elif offered:
                    await asyncio.sleep(_TICK_SECONDS)
                else:
                    await self._copy.changes.until(offers)
                for url in [url for url, pull in self._pulls.items() if pull.done()]:
                    self._pulls.pop(url).result()
                    hedge_at = 0
                self._check_lacking()
        finally:
            for pull in self._pulls.values():
                pull.cancel()
            await to_the_end(asyncio.gather(*self._pulls.values(), return_exceptions=True))

    def _next_of(self, offers: list[Offer]) -> Offer | None:
        now, standing = time.monotonic(), self.standings.of
        idle = (each for each in offers if each.source.url not in self._pulls)
        rested = (each for each in idle if standing(each.source).rests_until <= now)
        return min(rested, key=lambda each: standing(each.source).asked_at, default=None)

    async def _pull(self, offer: Offer, waiting: bool) -> None:
        source, after = offer.source, self._copy.final.height
        standing = self.standings.of(source)
        standing.asked_at = time.monotonic()
        wait = waiting and standing.height is not None
        query = {"after": after, "epoch": self._validators.epoch, "wait": int(wait)}
        try:
            seconds = PAGE_SECONDS + wait * WAIT_SECONDS
            feed = await source.get("/v1/feed", Feed, query, seconds=seconds)
            await self._adopt(offer, feed)
        except (SourceError, BadProof) as error:
            self._blame(source, error)
            if isinstance(error, SourceError) and error.status == 404:
                since, height, _ = self._lacking.get(source.url, (0, -1, offer))
                since = since if height == after else time.monotonic()
                self._lacking[source.url] = since, after, offer
            return
        standing.height, standing.failures, standing.fault = feed.certificate.header.height, 0, ""
        if (height := self._copy.final.height) == after:
            standing.rests_until = time.monotonic() + REST_SECONDS
        elif height - after > NEW_NODE_BLOCKS:
            note("caught_up", f"took the blocks to {height} from {source.url}", height=height)
        self._copy.changes.tell()

    async def _adopt(self, offer: Offer, feed: Feed) -> None:
        def on_checked(certificate: Certificate) -> None:
            self._on_checked(certificate)
            may_ask = self.standings.of(offer.source).no_snapshot_until <= time.monotonic()
            if may_ask and self._is_far_behind(certificate.header.height):
                raise NeedsSnapshot([offer.source])

        self._adopting += 1
        try:
            await self._copy.adopt(feed, on_checked)
        except Irreproducible as error:
            raise self._verdict(offer, error) from None
        finally:
            self._adopting -= 1

    def _blame(self, source: Source, error: SionError) -> None:
        standing = self.standings.of(source)
        standing.rests_until = time.monotonic() + REST_SECONDS * 2 ** min(standing.failures, 4)
        standing.failures, standing.height = standing.failures + 1, None
        if (fault := f"no blocks from {source.url}: {error}") != standing.fault:
            if standing.failures < 4:
                warn("source.failed", fault, source=source.url)
            standing.fault = fault

    def _is_far_behind(self, certified_height: int) -> bool:
        height, most = self._copy.final.height, self._snapshot_after
        if most is None:
            return False
        return certified_height - height > (most if height else min(most, NEW_NODE_BLOCKS))

    def _check_lacking(self) -> None:
        before, final = time.monotonic() - LACKING_SECONDS, self._copy.final.height
        lacking = [x for since, at, x in self._lacking.values() if at == final and since < before]
        named = any(offer.position is None for offer in lacking)
        if (
            named or self._is_no_lie(offer.position for offer in lacking)
        ) and self._snapshot_after is not None:
            sources = [offer.source for offer in lacking]
            raise NeedsSnapshot(
                sorted(sources, key=lambda x: self.standings.of(x).no_snapshot_until)
            )

    def _is_no_lie(self, positions: Iterable[int | None]) -> bool:
        stake = self._validators.stake_of(each for each in positions if each is not None)
        return stake >= self._validators.surely_honest

    def _verdict(self, offer: Offer, error: Irreproducible) -> SionError:
        """One source may have altered the block. If more than can be dishonest did, none has."""
        standing, height = self.standings.of(offer.source), error.certified.height
        standing.spoilt_height, standing.position = height, offer.position
        standing.rests_until, standing.height = time.monotonic() + SHUN_SECONDS, None
        standing.fault = f"{error}, as {offer.source.url} has it"
        alike = (x for x in self.standings.by_url.values() if x.spoilt_height == height)
        if not self._is_no_lie(each.position for each in alike):
            return Reopen(f"{standing.fault}; trying another node")
        if error.own:
            return Diverged(error.own, error.certified)
        return SionError(f"{error}, whichever node it comes from; upgrade sion, or report this")
