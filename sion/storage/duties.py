"""What a provider owes the deals that it has accepted: proving, collecting and closing."""

import asyncio
from collections.abc import Callable

from sion.client import Found, NodeError, Result
from sion.errors import SionError
from sion.ledger.deals import CloseDeal, Deal, DealEvent, DealPosted, SettleDeal
from sion.ledger.fields import short
from sion.ledger.operations import Operation
from sion.ledger.transactions import BATCH_MAX
from sion.storage.desk import Desk
from sion.storage.feeds import Feed
from sion.storage.limits import COLLECT_MIN
from sion.store.records import Records

LOOKUPS_AT_ONCE = 16


class Duties:
    """It reads a deal from the node when it starts, and then only when an event names it."""

    def __init__(self, desk: Desk, records: Records) -> None:
        self._desk = desk
        self.feed = Feed(desk.client, records, desk.wallet.account, self._is_ours)
        self.active: dict[bytes, Deal] = {}
        self._stale = self.feed.watched()
        self._over: set[bytes] = set()
        # A refusal costs a fee, so nothing is tried again until its deal has changed.
        self._refused: dict[bytes, tuple[str, Deal]] = {}
        self._rejection: str | None = None
        self._lost_in_round: dict[bytes, int | None] = {}

    async def step(self, now: int) -> None:
        self._rejection = None
        self._stale |= await self.feed.read()
        now = max(now, await self._refresh())
        await self._prove(self._due("prove", lambda deal: deal.awaits_proof(now)))

        def ended(deal: Deal) -> bool:
            return now >= (deal.end or 0)

        await self._send_each("close", CloseDeal, ended)
        await self._send_each("settle", SettleDeal, lambda d: not ended(d) and _worth_collecting(d))
        await self._refresh()
        for identifier in list(self._over):
            if await self._desk.free_if_over(identifier):
                self._over.remove(identifier)
                self.feed.drop(identifier)
        await self.feed.save()
        if self._rejection:
            raise SionError(self._rejection)

    def _is_ours(self, deal: DealEvent | Deal) -> bool:
        return deal.provider == self._desk.wallet.account and not isinstance(deal, DealPosted)

    async def _refresh(self) -> int:
        """Returns the latest Pulse that the node named."""
        stale, pulse = list(self._stale), 0
        for start in range(0, len(stale), LOOKUPS_AT_ONCE):
            lookups = map(self._look_up, stale[start : start + LOOKUPS_AT_ONCE])
            for found in filter(None, await asyncio.gather(*lookups)):
                pulse = max(pulse, found.pulse)
                self._stale.discard(found.id)
                if self._desk.provides(found.value):
                    self.active[found.id] = found.value
                    continue
                self._over.add(found.id)
                for notes in (self.active, self._refused, self._lost_in_round):
                    notes.pop(found.id, None)
        return pulse

    async def _look_up(self, identifier: bytes) -> Found[Deal] | None:
        try:
            return await self._desk.client.deal(identifier)
        except NodeError as error:
            if error.status != 404:
                raise
        self._desk.warn(f"the node no longer knows deal {short(identifier)}; its data stays")
        self._stale.discard(identifier)
        self.active.pop(identifier, None)
        return None

    def _due(self, duty: str, applies: Callable[[Deal], bool]) -> dict[bytes, Deal]:
        return {
            identifier: deal
            for identifier, deal in self.active.items()
            if applies(deal) and self._refused.get(identifier) != (duty, deal)
        }

    async def _prove(self, due: dict[bytes, Deal]) -> None:
        if not due:
            return
        # Whatever comes of sending, even no answer, the deals may have changed.
        self._stale |= due.keys()
        proving = await self._desk.prove(due)
        self._stale -= proving.lost.keys()
        for identifier, error in proving.lost.items():
            if self._lost_in_round.get(identifier) != (number := due[identifier].round):
                self._lost_in_round[identifier] = number
                self._desk.warn(f"sent no proof of round {number}: {error}")
        await self._refresh()
        self._note("prove", due, proving.results)

    async def _send_each(
        self, duty: str, operation: Callable[[bytes], Operation], applies: Callable[[Deal], bool]
    ) -> None:
        due = self._due(duty, applies)
        identifiers = list(due)
        for start in range(0, len(due), BATCH_MAX):
            batch = identifiers[start : start + BATCH_MAX]
            self._stale.update(batch)
            results = await self._desk.send(*map(operation, batch))
            self._note(duty, due, dict(zip(batch, results, strict=True)))

    def _note(self, duty: str, deals: dict[bytes, Deal], results: dict[bytes, Result]) -> None:
        for identifier, result in results.items():
            if result.outcome.status == "failed" and identifier in self.active:
                self._refused[identifier] = duty, deals[identifier]
            elif result.outcome.status == "rejected":
                self._rejection = f"cannot {duty}: {result.outcome.reason}"


def _worth_collecting(deal: Deal) -> bool:
    return (deal.proven - deal.collected) * deal.terms.price >= COLLECT_MIN
