"""A node's copy of a chain that a quorum certifies: the final blocks, and a few beyond them."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from sion._native.envelope import Envelope
from sion.cancelling import to_the_end
from sion.crypto.verifier import BatchVerifier
from sion.errors import SionError
from sion.ledger.chain import Block, BrokenInvariant, Chain
from sion.ledger.fields import short
from sion.ledger.headers import (
    HEADER_BYTES,
    BadProof,
    Certificate,
    Handover,
    Header,
    beacon_after,
)
from sion.ledger.proofs import is_in_history
from sion.ledger.validators import ValidatorSet
from sion.node.cluster.changes import Changes
from sion.node.cluster.seals import Seal, Seals
from sion.node.feed import Feed
from sion.store.files import StoreError

T = TypeVar("T")


class Diverged(SionError):
    """This node's chain is not the certified one."""

    def __init__(self, own: Header, certified: Header, *, was_final: bool = False) -> None:
        advice = (
            "Both were certified, so a third of the stake is dishonest or lost its records; keep "
            "this folder as evidence, and tell the other operators"
            if was_final
            else "Either etcd showed it other entries, or it computes differently. Start it again "
            "and it takes the certified block; if it stops again, run `sion node check` and "
            "compare its version with the others'"
        )
        super().__init__(
            f"block {own.height} differs from the certified one: this node has header "
            f"{short(own.digest)} with state root {short(own.state_root)}, and a quorum signed "
            f"{short(certified.digest)} with {short(certified.state_root)}. {advice}"
        )


class Irreproducible(SionError):
    """A fed block did not give its header. Its source or this node is wrong, and memory spoilt."""

    def __init__(self, certified: Header, own: Header | None) -> None:
        super().__init__(f"block {certified.height} does not give its certified header")
        self.certified, self.own = certified, own


@dataclass(frozen=True)
class Executed:
    header: Header
    block: Block
    envelopes: Sequence[Envelope]
    cursor: bytes
    outcomes: list[bytes]
    on_final: Callable[[list[bytes]], None]


class Copy:
    """Whoever adds blocks holds `advancing`, and adds none after an epoch's unsealed end."""

    def __init__(
        self,
        chain: Chain,
        seals: Seals,
        verifier: BatchVerifier,
        on_sealed: Callable[[Seal, list[Executed]], None],
    ) -> None:
        self.chain, self._seals, self._verifier = chain, seals, verifier
        self._on_sealed = on_sealed
        self.changes = Changes()
        self.advancing, self._sealing = asyncio.Lock(), asyncio.Lock()
        self.validators: ValidatorSet = chain.validators
        """Those who sign the header after the final one."""
        self.head = chain.head
        self.seal = self._stored_seal()
        self.cursor = self.seal.cursor
        """Where the log goes on after `head`, if that is known."""
        self.jumps = 0
        """How often `head` or `cursor` came from a feed, and not from the log."""
        self._pending: dict[int, Executed] = {}
        # The default pool's threads may all be waiting for a certificate.
        self._worker = ThreadPoolExecutor(1, "sion-execute")
        self._sealer = ThreadPoolExecutor(1, "sion-seal")

    def close(self) -> None:
        self._worker.shutdown()
        self._sealer.shutdown()

    @property
    def final(self) -> Header:
        return self.seal.certificate.header

    @property
    def stored_height(self) -> int:
        return max(self._pending, default=self.final.height)

    @property
    def starts_epoch(self) -> bool:
        return self.head.height == 0 or self.head.epoch < self.validators.epoch

    def header_at(self, height: int) -> Header:
        if height == self.head.height:
            return self.head
        if pending := self._pending.get(height):
            return pending.header
        return self.final if height == self.final.height else self.chain.history.header(height)

    async def work(self, step: Callable[[], T]) -> T:
        return await to_the_end(asyncio.wrap_future(self._worker.submit(step)))

    async def execute(
        self,
        envelopes: Sequence[Envelope],
        time_ms: int,
        cursor: bytes,
        successors: ValidatorSet | None = None,
        on_final: Callable[[list[bytes]], None] = lambda _: None,
    ) -> None:
        """Adds a block that is not certified yet. It can be signed while it is being stored."""
        run = partial(self.chain.execute, even_if_empty=True, entropy=cursor, successors=successors)

        async def add() -> None:
            block = await self.work(partial(run, envelopes, time_ms))
            self.head, self.cursor = self.chain.head, cursor
            self.changes.tell()
            outcomes = await self.work(partial(self.chain.commit, block, final=False))
            executed = Executed(self.head, block, envelopes, cursor, outcomes, on_final)
            self._pending[self.head.height] = executed
            self.changes.tell()

        await to_the_end(add())

    async def certify(self, certificate: Certificate) -> None:
        """Takes a checked certificate for a height that is stored."""
        header = certificate.header
        self._compare(header)
        if pending := self._pending.get(header.height):
            await to_the_end(self._advance_seal(Seal(certificate, pending.cursor)))

    async def adopt(self, feed: Feed, on_checked: Callable[[Certificate], None]) -> None:
        """Raises BadProof, with nothing changed, for a feed that does not hold up."""
        async with self.advancing:
            if feed.certificate.header.epoch >= self.validators.epoch:
                headers = await self.work(partial(self._check, feed, self.validators))
                on_checked(feed.certificate)
                await to_the_end(self._adopt(feed, headers))

    def _check(self, feed: Feed, validators: ValidatorSet) -> list[Header]:
        certified = feed.certificate.header
        feed.certificate.check(self.chain.domains.chain_id, validators, self._verifier)
        headers = [Header.decode(block.record[:HEADER_BYTES]) for block in feed.blocks]
        reached = self.head.height
        for header, block in zip(headers, feed.blocks, strict=True):
            if header.height > reached + 1 or not is_in_history(header, certified, block.proof):
                raise BadProof(f"block {header.height} is not the next in the certified chain")
            reached = max(reached, header.height)
        if reached < certified.height and not headers:
            raise BadProof("the feed has a later certificate, and no block")
        return headers

    async def _adopt(self, feed: Feed, headers: list[Header]) -> None:
        certified, known = feed.certificate.header, self.head.height
        for header in (*headers, certified):
            if header.height <= known:
                self._compare(header)
        records = [block.record for block in feed.blocks]
        await self.work(partial(self._run_again, headers, records))
        self.head = self.chain.head
        if certified.height <= self.head.height:
            seal = Seal(feed.certificate, self._proven_cursor(certified, feed.cursor))
        elif self.head.height > known:
            seal = Seal(Certificate(self.head, {}), proof=feed.certificate)
        else:
            return
        at_head = seal.certificate.header == self.head
        if at_head and (self.head.height > known or (seal.cursor and not self.cursor)):
            self.cursor = seal.cursor
            self.jumps += 1
        await self._advance_seal(seal)

    def _run_again(self, headers: list[Header], records: list[bytes]) -> None:
        for header, record in zip(headers, records, strict=True):
            if header.height <= self.chain.head.height:
                continue
            if header.history_root != self.chain.history.root:
                raise SionError(
                    f"the certified block {header.height} does not follow this node's certified "
                    "blocks, so the chain has forked; keep this folder as evidence, and tell the "
                    "other operators"
                )
            try:
                block = self.chain.run_again(record)
            except (ValueError, ArithmeticError, BrokenInvariant):
                raise Irreproducible(header, None) from None
            if block.header != header:
                raise Irreproducible(header, block.header)
            self.chain.commit(block, final=False)

    def _proven_cursor(self, header: Header, cursor: bytes) -> bytes:
        if pending := self._pending.get(header.height):
            return pending.cursor
        before = self.header_at(max(0, header.height - 1))
        return cursor if beacon_after(before.digest, cursor) == header.beacon else b""

    def _compare(self, certified: Header) -> None:
        if (own := self.header_at(certified.height)) != certified:
            raise Diverged(own, certified, was_final=own.height <= self.final.height)

    async def _advance_seal(self, seal: Seal) -> None:
        async with self._sealing:
            if _worth(seal) <= _worth(self.seal):
                return
            header = seal.certificate.header
            ends_epoch = header.next_validators != self.validators.digest
            await asyncio.wrap_future(self._sealer.submit(self._save, seal, ends_epoch))
            self.seal = seal
            if ends_epoch:
                self.validators = self.chain.validators
            heights = [height for height in self._pending if height <= header.height]
            self._on_sealed(seal, [self._pending.pop(height) for height in heights])
            self.changes.tell()

    def _save(self, seal: Seal, ends_epoch: bool) -> None:
        if ends_epoch:
            self._seals.save_handover(Handover(seal.certificate, self.chain.validators))
        self._seals.save(seal)
        self.chain.confirm(seal.certificate.header.height)

    def _stored_seal(self) -> Seal:
        seal = self._seals.latest() or Seal(Certificate(self.head, {}))
        if seal.certificate.header != self.head:
            raise StoreError(
                f"the stored blocks end at height {self.head.height}, and not with the certified "
                f"block {seal.certificate.header.height}; restore a backup, or move the chain "
                "folder away and let the node join again"
            )
        if self.head.epoch < self.validators.epoch:
            return Seal(self._seals.handover(self.head.epoch).certificate)
        return seal


def _worth(seal: Seal) -> tuple[int, bool, bool]:
    return seal.certificate.header.height, bool(seal.certificate.signatures), bool(seal.cursor)
