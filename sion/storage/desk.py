"""A provider's dealings with the ledger, the same by hand and from `sion storage serve`."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from sion.client import Client, Result, Wallet
from sion.client.sentences import outcome_line, signing_line
from sion.client.sentences.phrases import Names
from sion.ledger.deals import PROVEN_LEAVES_MAX, Deal, ProveStorage, RoundProof
from sion.ledger.fields import short
from sion.ledger.operations import Operation
from sion.storage.shelf import DataLost, Shelf


@dataclass
class Proving:
    """What came of proving a round of several deals."""

    results: dict[bytes, Result] = field(default_factory=dict)
    lost: dict[bytes, DataLost] = field(default_factory=dict)


@dataclass(frozen=True)
class Desk:
    client: Client
    wallet: Wallet
    shelf: Shelf
    say: Callable[[str], None]
    warn: Callable[[str], None]
    name: Names = short

    def provides(self, deal: Deal) -> bool:
        return deal.status == "Active" and deal.provider == self.wallet.account

    def may_accept(self, deal: Deal, now: int) -> bool:
        offered = deal.status == "Open" and deal.provider in (None, self.wallet.account)
        return offered and now <= deal.terms.accept_by

    async def send(self, *operations: Operation) -> list[Result]:
        """Under one signature. They succeed or fail separately."""
        signed = await self.client.sign(self.wallet, *operations)
        self.say(signing_line(self.wallet.name, signed, self.name))
        results = await self.client.submit(signed)
        for result in results:
            (self.say if result.ok else self.warn)(outcome_line(result, self.name))
        return results

    async def prove(self, deals: Mapping[bytes, Deal]) -> Proving:
        """Proves the latest round of each, in as few transactions as hold their leaves."""
        proving = Proving()
        for group in _groups(deals):
            proofs: list[RoundProof] = []
            for identifier in group:
                try:
                    deal = deals[identifier]
                    proofs.append(await asyncio.to_thread(self.shelf.prove, identifier, deal))
                except DataLost as error:
                    proving.lost[identifier] = error
            if not proofs:
                continue
            results = await self.send(ProveStorage(tuple(proofs))) * len(proofs)
            if len(proofs) > 1 and results[0].outcome.status == "failed":
                # A transaction proves all or none, and one deal may have closed in the meantime.
                results = await self.send(*(ProveStorage((proof,)) for proof in proofs))
            proving.results |= zip((proof.deal for proof in proofs), results, strict=True)
        return proving

    async def free_if_over(self, identifier: bytes) -> bool:
        """Whether this provider has no more use for the data. It deletes only on a proof."""
        found = await self.client.deal(identifier, proven=True)
        if self.provides(found.value) or self.may_accept(found.value, found.pulse):
            return False
        if await asyncio.to_thread(self.shelf.free, identifier):
            self.say(f"freed the data of deal {short(identifier)}")
        return True


def _groups(deals: Mapping[bytes, Deal]) -> Iterator[list[bytes]]:
    """The rounds that end soonest go first."""

    def round_end(identifier: bytes) -> int:
        deal = deals[identifier]
        return (deal.start or 0) + ((deal.round or 0) + 1) * deal.terms.round_length

    group: list[bytes] = []
    leaves = 0
    for identifier in sorted(deals, key=round_end):
        challenges = deals[identifier].terms.challenges
        if leaves + challenges > PROVEN_LEAVES_MAX:
            yield group
            group, leaves = [], 0
        group.append(identifier)
        leaves += challenges
    yield group
