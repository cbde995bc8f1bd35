"""Weighing new deals, fetching their data, and only then accepting them."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass

from sion.client import NodeUnreachable
from sion.client.sentences.phrases import usd
from sion.errors import SionError
from sion.ledger.deals import AcceptDeal, Deal, DealEvent, DealTerms
from sion.ledger.events import DEALS_TOPIC
from sion.ledger.fields import short
from sion.storage.content import WrongData
from sion.storage.desk import Desk
from sion.storage.feeds import Feed
from sion.storage.limits import Limits, fee_money
from sion.storage.locators import LocatorRefused, Unavailable, located
from sion.storage.shelf import space_for
from sion.store.records import Records

OFFERS_AT_ONCE = 8
DOWNLOADS_MAX = 5
RETRY_SECONDS_FIRST = 2.0
RETRY_SECONDS_MAX = 300.0


class _Declined(SionError):
    pass


@dataclass
class _Offer:
    retry_at: float = 0
    pause_seconds: float = 0
    downloads: int = 0
    said: str = ""


class Intake:
    """Each offer is weighed in a task of its own, so that a slow locator delays no proof."""

    def __init__(
        self, desk: Desk, records: Records, limits: Limits, active: Mapping[bytes, Deal]
    ) -> None:
        self._desk, self._limits, self._active = desk, limits, active
        self.feed = Feed(desk.client, records, DEALS_TOPIC, self._is_offered)
        # What is on the shelf too, in case a crash left data there that no deal needs.
        known = self.feed.watched() | set(desk.shelf.deals())
        self._offers = {identifier: _Offer() for identifier in known}
        self._weighing: dict[bytes, asyncio.Task[None]] = {}
        self._reserved_bytes: dict[bytes, int] = {}
        self._reserving, self._accepting = asyncio.Lock(), asyncio.Lock()

    @property
    def busy(self) -> bool:
        return bool(self._weighing)

    async def step(self, _: int) -> None:
        for identifier, task in list(self._weighing.items()):
            if task.done():
                del self._weighing[identifier]
                task.result()
        for identifier in await self.feed.read():
            self._offers.setdefault(identifier, _Offer())
        now = time.monotonic()
        for identifier, offer in self._offers.items():
            if len(self._weighing) == OFFERS_AT_ONCE:
                break
            if offer.retry_at <= now and identifier not in self._weighing:
                task = asyncio.create_task(self._weigh(identifier, offer))
                task.add_done_callback(lambda _: self.feed.news.set())
                self._weighing[identifier] = task
        await self.feed.save()

    async def close(self) -> None:
        for task in self._weighing.values():
            task.cancel()
        await asyncio.gather(*self._weighing.values(), return_exceptions=True)

    def _is_offered(self, deal: DealEvent | Deal) -> bool:
        return deal.provider in (None, self._desk.wallet.account)

    async def _weigh(self, identifier: bytes, offer: _Offer) -> None:
        try:
            await self._take(identifier, offer)
        except (SionError, OSError) as error:
            final = isinstance(error, _Declined | LocatorRefused | WrongData)
            final |= isinstance(error, Unavailable) and offer.downloads >= DOWNLOADS_MAX
            line = f"{'declined' if final else 'put off'} deal {short(identifier)}: {error}"
            if line != offer.said and not isinstance(error, NodeUnreachable):
                offer.said = line
                self._desk.say(line)
            # Data that is here stays watched, since an acceptance may still be on its way.
            if not final or self._desk.shelf.holds(identifier):
                pause = max(2 * offer.pause_seconds, RETRY_SECONDS_FIRST)
                offer.pause_seconds = min(pause, RETRY_SECONDS_MAX)
                offer.retry_at = time.monotonic() + offer.pause_seconds
                return
            await asyncio.to_thread(self._desk.shelf.free, identifier, only_partial=True)
        del self._offers[identifier]
        self.feed.drop(identifier)

    async def _take(self, identifier: bytes, offer: _Offer) -> None:
        desk = self._desk
        if (deal := await self._still_offered(identifier)) is None:
            return
        if deal.provider is None and desk.wallet.account in (deal.client, deal.refund_to):
            raise _Declined("it is this account's own")
        if objection := self._limits.objection(deal.terms):
            raise _Declined(objection)
        if not desk.shelf.holds(identifier):
            pieces = located(deal, allow_local=self._limits.allow_local)
            await self._check_money(deal.terms)
            try:
                await self._reserve_space(identifier, deal.terms)
                offer.downloads += 1
                await desk.shelf.keep(identifier, deal.terms, pieces)
            finally:
                self._reserved_bytes.pop(identifier, None)
        async with self._accepting:
            if await self._still_offered(identifier) is None:
                return
            await self._check_money(deal.terms)
            (result,) = await desk.send(AcceptDeal(identifier))
        if not result.ok:
            raise SionError(result.outcome.reason)

    async def _still_offered(self, identifier: bytes) -> Deal | None:
        """Frees the data of a deal that has gone to another, or to nobody."""
        desk = self._desk
        found = await desk.client.deal(identifier)
        if desk.may_accept(found.value, found.pulse):
            return found.value
        unneeded = desk.shelf.data_path(identifier).parent.exists() and not desk.provides(
            found.value
        )
        if unneeded and not await desk.free_if_over(identifier):
            raise SionError("the node has not yet proven that it is over")
        return None

    async def _check_money(self, terms: DealTerms) -> None:
        """Collateral must not take the fee money that its other deals' proofs need."""
        account = await self._desk.client.account(self._desk.wallet.account)
        if account.agent and terms.collateral:
            raise _Declined("an agent's account cannot post collateral")
        fees = fee_money(terms) + sum(fee_money(deal.terms) for deal in self._active.values())
        if account.balance < terms.collateral + fees:
            raise SionError(
                f"it needs {usd(terms.collateral)} of collateral and {usd(fees)} kept for fees, "
                f"and the balance is {usd(account.balance)}"
            )

    async def _reserve_space(self, identifier: bytes, terms: DealTerms) -> None:
        shelf, needed = self._desk.shelf, space_for(terms)
        async with self._reserving:
            wanted = needed + sum(self._reserved_bytes.values())
            if wanted + await asyncio.to_thread(shelf.used_bytes) > self._limits.space_bytes:
                raise SionError(f"its {needed} bytes do not fit in what is left of --max-space")
            if wanted > shelf.free_disk_bytes():
                raise SionError(f"its {needed} bytes do not fit on the disk")
            self._reserved_bytes[identifier] = needed
