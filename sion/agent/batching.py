"""Gathering the transactions of keyless agents under one signature of the wallet that they share.

A transaction's digest does not depend on its batch, and each parcel's fees cover a batch of that
parcel alone. So a parcel can be left out, or sent again by itself, without regard to the others.
"""

import asyncio
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from sion import api
from sion.agent.journal import Journal, attach_together
from sion.agent.messages import Call
from sion.agent.sessions import SessionStore
from sion.client import Client, NodeError, OutcomeUnknown, Result, Wallet
from sion.client.signing import Signer
from sion.errors import SionError
from sion.ledger.operations import Operation
from sion.ledger.transactions import BATCH_MAX, Transaction

TICK_SECONDS = 0.05
TICKS_FOR_STRAGGLERS = 6
TICKS_MAX = 20
OPERATIONS_BYTES_MAX = api.REQUEST_BYTES_MAX // 2
"""The rest of a request is room for the transactions' other fields and the signature."""

Attachment = tuple[Journal, Call, bytes, str]
Evidence = Callable[[list[bytes], list[bytes], str], list[Attachment]]
"""What the journal must hold before transactions leave, from their bodies, digests and lead."""


@dataclass(eq=False)
class _Parcel:
    """Operations that stay together and in order."""

    wallet: Wallet
    operations: Sequence[Operation]
    evidence: Evidence
    size: int
    answer: asyncio.Future[list[Result]] = field(default_factory=asyncio.Future)
    transactions: list[Transaction] = field(default_factory=list)
    lead: str = ""
    """Where a person can look them up."""

    def fail(self, error: Exception) -> None:
        if not self.answer.done():
            self.answer.set_exception(error)


@dataclass
class _Queue:
    """One signing wallet's parcels. Its task lives for as long as anyone waits for an answer."""

    waiting: deque[_Parcel]
    task: asyncio.Task[None]
    unanswered: int = 0


class Batcher:
    """One serves all the sessions of a runtime."""

    def __init__(
        self,
        client: Client,
        store: SessionStore,
        sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> None:
        self._client = client
        self._store = store
        self._sleep = sleep
        self._queues: dict[bytes, _Queue] = {}
        self._sessions: Counter[bytes] = Counter()

    @contextmanager
    def expecting(self, wallet: Wallet) -> Iterator[None]:
        """While a keyless agent's session runs, its signer's batches wait a little for it."""
        signers = Counter([wallet.signer.account] if wallet.signer else [])
        self._sessions += signers
        try:
            yield
        finally:
            self._sessions -= signers

    async def send(
        self, wallet: Wallet, operations: Sequence[Operation], evidence: Evidence
    ) -> list[Result]:
        """Raises OutcomeUnknown with the lead if no answer came. Other SionErrors sent nothing."""
        parcel = _Parcel(wallet, operations, evidence, sum(map(_checked_size, operations)))
        if wallet.signer is None:
            await self._dispatch([parcel])
            return parcel.answer.result()
        signing = wallet.signer.account
        if signing not in self._queues:
            waiting: deque[_Parcel] = deque()
            serving = asyncio.create_task(self._serve(signing, waiting))
            self._queues[signing] = _Queue(waiting, serving)
        queue = self._queues[signing]
        queue.waiting.append(parcel)
        queue.unanswered += 1
        try:
            return await parcel.answer
        finally:
            queue.unanswered -= 1
            if not queue.unanswered:
                self._queues.pop(signing).task.cancel()

    async def _serve(self, signing: bytes, waiting: deque[_Parcel]) -> None:
        while True:
            await self._gather(signing, waiting)
            if batch := _take_batch(waiting):
                await self._dispatch(batch)

    async def _gather(self, signing: bytes, waiting: deque[_Parcel]) -> None:
        """Until parcels have stopped coming. A session without one is given longer."""
        quiet_ticks = 0
        for _ in range(TICKS_MAX):
            patience = TICKS_FOR_STRAGGLERS if len(waiting) < self._sessions[signing] else 1
            if quiet_ticks >= patience or (before := len(waiting)) >= BATCH_MAX:
                return
            await self._sleep(TICK_SECONDS)
            quiet_ticks = quiet_ticks + 1 if len(waiting) == before else 0

    async def _dispatch(self, parcels: list[_Parcel]) -> None:
        """Answers every parcel. One whose sender has stopped waiting goes no further."""
        try:
            signer = await self._client.signer(parcels[0].wallet)
            attachments = [each for parcel in _wanted(parcels) for each in _draft(signer, parcel)]
            if attachments:
                await attach_together(self._store, attachments)
            if parcels := _wanted(parcels):
                await self._submit(signer, parcels)
        except Exception as error:
            for parcel in parcels:
                parcel.fail(error)

    async def _submit(self, signer: Signer, parcels: list[_Parcel]) -> None:
        transactions = [each for parcel in parcels for each in parcel.transactions]
        signed = await asyncio.to_thread(signer.seal, transactions)
        try:
            results = iter(await self._client.submit(signed))
        except NodeError:
            raise
        except SionError:
            for parcel in parcels:
                parcel.fail(OutcomeUnknown(parcel.lead))
            return
        for parcel in parcels:
            own = [next(results) for _ in parcel.transactions]
            if not parcel.answer.done():
                parcel.answer.set_result(own)


def _checked_size(operation: Operation) -> int:
    """A node rejects a whole envelope for one member that it cannot read."""
    try:
        operation.decode(payload := operation.encode())
    except (ValueError, OverflowError) as error:
        raise SionError(f"the ledger could not read it: {error}") from None
    return len(payload)


def _wanted(parcels: list[_Parcel]) -> list[_Parcel]:
    return [parcel for parcel in parcels if not parcel.answer.done()]


def _take_batch(waiting: deque[_Parcel]) -> list[_Parcel]:
    batch: list[_Parcel] = []
    count = size = 0
    while waiting:
        count, size = count + len(waiting[0].operations), size + waiting[0].size
        if batch and (count > BATCH_MAX or size > OPERATIONS_BYTES_MAX):
            break
        batch.append(waiting.popleft())
    return batch


def _draft(signer: Signer, parcel: _Parcel) -> list[Attachment]:
    try:
        senders = [parcel.wallet.account] * len(parcel.operations)
        parcel.transactions = signer.draft(parcel.operations, senders=senders)
        bodies = [each.encode() for each in parcel.transactions]
        digests = [signer.domains.transaction.digest(body) for body in bodies]
        more = f" and the {len(digests) - 1} after it" if len(digests) > 1 else ""
        until = parcel.transactions[0].valid_until
        parcel.lead = f"transaction {digests[0].hex()}{more}, which can run until Pulse {until}"
        return parcel.evidence(bodies, digests, parcel.lead)
    except Exception as error:
        parcel.fail(error)
        return []
