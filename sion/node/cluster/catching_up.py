"""Taking certified blocks from other nodes, any of which may lie or be gone."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from sion import api
from sion.errors import SionError
from sion.ledger.headers import BadProof, Certificate
from sion.node.cluster.copy import Copy, Diverged, Irreproducible
from sion.node.cluster.sources import Source, SourceError
from sion.node.feed import WAIT_SECONDS, Feed
from sion.node.logs import note, warn

NEW_NODE_BLOCKS = 16
"""A node with no blocks yet takes a snapshot if it is further behind than this."""
PAGE_SECONDS = 30
PROBE_SECONDS = 2


@dataclass(frozen=True)
class Offer:
    """A node that says it has this height. `name` is the same at each address of a validator."""

    name: str
    source: Source
    height: int


class NeedsSnapshot(SionError):
    def __init__(self, offers: list[Offer]) -> None:
        super().__init__("the node is too far behind to take blocks")
        self.offers = offers


class Reopen(SionError):
    """The state in memory is spoilt, and what is stored is sound."""


@dataclass
class Suspicions:
    """What outlasts a reopening of the chain."""

    bad_blocks: dict[str, int] = field(default_factory=dict)
    """For each source, the height at which its block did not give the certified header."""
    failures: dict[str, int] = field(default_factory=dict)
    no_snapshot: set[str] = field(default_factory=set)
    """The sources that failed to give one. They are asked again only if nobody has the blocks."""


async def probe(sources: Iterable[tuple[str, Source]]) -> list[Offer]:
    async def ask(name: str, source: Source) -> Offer | None:
        try:
            health = await source.get(
                "/v1/health", api.Health, seconds=PROBE_SECONDS, bytes_max=4096
            )
        except SourceError:
            return None
        return Offer(name, source, health.height)

    return [offer for offer in await asyncio.gather(*(ask(*each) for each in sources)) if offer]


class CatchUp:
    def __init__(
        self,
        copy: Copy,
        suspicions: Suspicions,
        snapshot_after: int | None,
        on_checked: Callable[[Certificate], None] = lambda _: None,
    ) -> None:
        self._copy, self._suspicions, self._on_checked = copy, suspicions, on_checked
        self._snapshot_after = snapshot_after
        self._epoch = copy.validators.epoch
        self.fault = ""
        """Why the last source that was tried gave nothing."""

    def best(self, offers: Iterable[Offer]) -> list[Offer]:
        """Those that failed least come first, so one that lies about its height gains nothing."""
        bad, failures = self._suspicions.bad_blocks, self._suspicions.failures
        usable = [each for each in offers if bad.get(each.name, 0) <= self._copy.final.height]
        return sorted(usable, key=lambda each: (failures.get(each.name, 0), -each.height))

    async def take(self, offers: Iterable[Offer], *, completing: bool = False) -> None:
        """From each that has more, in turn. `completing` also asks for the final block's seal."""
        offers, too_young = self.best(offers), []
        for offer in offers:
            wanted = offer.height + (completing and not self._copy.seal.cursor)
            try:
                while (
                    wanted > self._copy.final.height and self._epoch == self._copy.validators.epoch
                ):
                    if not await self.take_page(offer, len({each.name for each in offers})):
                        break
            except (SourceError, BadProof) as error:
                self.blame(offer, error)
                if isinstance(error, SourceError) and error.status == 404:
                    too_young.append(offer)
        ahead = [each for each in offers if each.height > self._copy.final.height]
        if too_young and too_young == ahead and self._snapshot_after is not None:
            raise NeedsSnapshot(too_young)

    async def take_page(self, offer: Offer, sources: int, *, wait: bool = False) -> bool:
        """Returns whether it brought the node further. Raises SourceError or BadProof."""
        copy, before = self._copy, self._copy.final.height
        query = {"after": before, "epoch": self._epoch, "wait": int(wait)}
        seconds = PAGE_SECONDS + wait * WAIT_SECONDS
        feed = await offer.source.get("/v1/feed", Feed, query, seconds=seconds)
        if self._is_far_behind(feed.newest) and offer.name not in self._suspicions.no_snapshot:
            raise NeedsSnapshot([offer])
        try:
            await copy.adopt(feed, self._on_checked)
        except Irreproducible as error:
            raise self._verdict(offer, error, sources) from None
        self.fault = ""
        if len(feed.blocks) > NEW_NODE_BLOCKS:
            height = copy.final.height
            note("caught_up", f"took the blocks to {height} from {offer.source.url}", height=height)
        return copy.final.height > before

    def blame(self, offer: Offer, error: SionError) -> None:
        failures = self._suspicions.failures
        failures[offer.name] = failures.get(offer.name, 0) + 1
        if (fault := f"no blocks from {offer.source.url}: {error}") != self.fault:
            warn("source.failed", fault, source=offer.source.url)
        self.fault = fault

    def _is_far_behind(self, newest: int) -> bool:
        height, most = self._copy.final.height, self._snapshot_after
        return most is not None and newest - height > (
            most if height else min(most, NEW_NODE_BLOCKS)
        )

    def _verdict(self, offer: Offer, error: Irreproducible, sources: int) -> SionError:
        """One source may have altered the block. If more than can be dishonest did, none has."""
        bad, height = self._suspicions.bad_blocks, error.certified.height
        bad[offer.name] = height
        agreeing = sum(each == height for each in bad.values())
        if sources > 1 and agreeing <= len(self._copy.validators.members) // 3:
            return Reopen(f"{error}, as {offer.source.url} has it; trying another node")
        if error.own:
            return Diverged(error.own, error.certified)
        return SionError(f"{error}, whichever node it comes from; upgrade sion, or report this")
