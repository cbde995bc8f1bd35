"""A validator's use of the log: it puts in work and clock readings, and runs what comes out."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from logging import DEBUG

from sion._native.envelope import Envelope
from sion.cancelling import first_of
from sion.crypto.hashing import NO_DIGEST
from sion.crypto.keys import SigningKeys
from sion.ledger.governance import UNCERTIFIED_BLOCKS_MAX, SignedDecision
from sion.ledger.headers import BadProof
from sion.ledger.transactions import is_urgent
from sion.node.cluster.entries import Entry, read_entry
from sion.node.cluster.log import Compacted, LogUnavailable, OrderedLog
from sion.node.cluster.replica import Replica
from sion.node.cluster.rounds import Round, is_timely, position_in
from sion.node.logs import note, warn

AHEAD_BLOCKS_MAX = 16
"""How far a validator that lacks certificates runs ahead of its final block."""
RETAIN_SECONDS = 10
"""The log outlasts a certificate by this long, for validators that are a little behind."""
COMPACT_SECONDS = 5
LOADED_TRANSACTIONS = 1000
LOADED_BLOCK_SECONDS = 0.2
"""After a block of that many, a round lasts this long, since each costs eight signatures."""
_RETRY_SECONDS = 0.2
_LOST_READING_SECONDS = 2
_WARN_SECONDS = 10


@dataclass
class _Own:
    """An entry of this validator's that is under way. Its signatures need no second check."""

    requests: list[list[Envelope]]
    outcomes: "asyncio.Future[list[bytes] | None]"
    in_block: bool = False

    def end(self, outcomes: list[bytes] | None) -> None:
        if not self.outcomes.done():
            self.outcomes.set_result(outcomes)


@dataclass(frozen=True)
class _Work:
    entry: Entry
    requests: list[list[Envelope]]
    own: _Own | None


class Ordering:
    def __init__(
        self, replica: Replica, log: OrderedLog, keys: SigningKeys, position: int, signer: Executor
    ) -> None:
        self._replica, self._copy, self._log = replica, replica.copy, log
        self._keys, self._position, self._signer = keys, position, signer
        self._validators, self._domains = replica.copy.validators, replica.chain.domains
        # A log for each epoch, so that a new one can start on another etcd.
        self._name = f"{self._domains.chain_id.hex()}/{self._validators.epoch}"
        self._round: Round | None = None
        self._work: list[_Work] = []
        self._own: dict[bytes, _Own] = {}
        self._asked_height = 1
        """Genesis has no certificate, so the first block is made unasked."""
        self._next_reading_at = 0.0
        self._cuts: deque[tuple[float, int, int]] = deque()
        """When each recent block was cut, its height, and its position in the log."""
        self._ignored, self._warned_at = 0, 0.0
        self.gap = ""
        """Why the log cannot be read from this node's last block on."""
        self._put_fault = ""
        self._abandoned = False

    @property
    def trouble(self) -> str | None:
        return self.gap or self._log.trouble or self._put_fault or None

    async def run(self, height_of_quorum: Callable[[], int]) -> None:
        await first_of(self._read(), self._give_readings(), self._compact(height_of_quorum))

    def abandon(self) -> None:
        self._abandoned = True
        for own in self._own.values():
            own.end(None)

    # Writing

    async def order(
        self, requests: list[list[Envelope]], decision: SignedDecision | None
    ) -> list[bytes] | None:
        raw = [[envelope.raw for envelope in request] for request in requests]
        entry = self._entry(raw, decision)
        own = self._own[entry.nonce] = _Own(requests, asyncio.get_running_loop().create_future())

        async def put() -> None:
            if not await self._put(entry):
                own.end(None)
            await asyncio.Event().wait()

        try:
            await first_of(put(), asyncio.wait([own.outcomes]))
            return own.outcomes.result()
        finally:
            del self._own[entry.nonce]

    def ask(self) -> int:
        """Has a block made even without work, and returns its height."""
        self._asked_height = self._copy.head.height + 1
        self._copy.changes.tell()
        return self._asked_height

    @property
    def _may_read_clock(self) -> bool:
        copy = self._copy
        return (
            self._round is not None
            and self._round.after == copy.head.digest
            and copy.head.height < copy.final.height + UNCERTIFIED_BLOCKS_MAX
        )

    def _entry(self, requests: list[list[bytes]], decision: SignedDecision | None) -> Entry:
        is_reading = self._may_read_clock and time.monotonic() >= self._next_reading_at
        after = self._copy.head.digest if is_reading else NO_DIGEST
        now_ms = self._replica.clock.now_ms()
        return Entry(self._validators.epoch, self._position, now_ms, after, requests, decision)

    async def _put(self, entry: Entry) -> bool:
        if self._abandoned:
            return False
        signed = await asyncio.wrap_future(
            self._signer.submit(entry.signed, self._keys, self._domains)
        )
        try:
            await self._log.append(self._name, str(self._position), signed)
        except LogUnavailable as error:
            self._put_fault = str(error)
            self._copy.changes.tell()
            await asyncio.sleep(_RETRY_SECONDS)
            return False
        self._put_fault = ""
        return True

    def _owes_reading(self) -> bool:
        current = self._round
        if current is None or not self._may_read_clock:
            return False
        wanted = current.is_open or self._asked_height > self._copy.head.height
        return wanted and current.lacks_reading(self._position, self._replica.clock.now_ms())

    async def _give_readings(self) -> None:
        until = self._copy.changes.until
        while True:
            # After a failure there is no other way to learn that the log takes entries again.
            await until(lambda: self._owes_reading() or self._put_fault)
            if (early := self._next_reading_at - time.monotonic()) > 0:
                await asyncio.sleep(early)
                continue
            answered = self._round

            def is_in(answered: Round | None = answered) -> bool:
                return self._round is not answered or not self._owes_reading()

            if await self._put(self._entry([], None)):
                await until(is_in, _LOST_READING_SECONDS)

    # Reading

    @property
    def _is_over(self) -> bool:
        return self._copy.head.next_validators != self._validators.digest

    async def _read(self) -> None:
        copy = self._copy
        while True:
            jumps = copy.jumps

            def jumped(jumps: int = jumps) -> bool:
                return copy.jumps != jumps

            if self._is_over or not (copy.cursor or copy.starts_epoch):
                self.gap = "" if self._is_over else "the node is finding its place in the log"
                await copy.changes.until(jumped)
                continue
            try:
                await first_of(self._read_on(jumped), copy.changes.until(jumped))
            except Compacted:
                self.gap = (
                    "etcd no longer has the entries after this node's last block. If no validator "
                    "has later blocks, something else compacted it, such as another chain; then "
                    "see `sion node propose --restart`"
                )
                await copy.changes.until(jumped, COMPACT_SECONDS)
            finally:
                self._round, self._work = None, []
                for own in self._own.values():
                    if not own.in_block:
                        own.end(None)

    async def _read_on(self, jumped: Callable[[], bool]) -> None:
        copy, self.gap = self._copy, ""
        start = 0 if copy.starts_epoch else position_in(copy.cursor)
        self._begin_round()
        async with aclosing(self._log.read(self._name, start)) as entries:
            async for position, signed in entries:
                await copy.changes.until(
                    lambda: copy.head.height < copy.final.height + AHEAD_BLOCKS_MAX
                )
                async with copy.advancing:
                    if jumped():
                        return
                    await self._take(position, signed)
                if self._is_over:
                    return

    def _begin_round(self) -> None:
        self._round, self._work = Round(self._validators, self._copy.head.digest), []
        self._copy.changes.tell()

    async def _take(self, position: int, signed: bytes) -> None:
        current, verifier = self._round, self._replica.verifier
        read = partial(read_entry, signed, self._validators, self._domains, verifier)
        entry = await self._copy.work(read)
        if current is None or entry is None:
            self._ignore(position)
            return
        if current.add(entry):
            self._copy.changes.tell()  # so that the clock is read while the work is verified
            own = self._own.get(entry.nonce) if entry.author == self._position else None
            self._work.append(_Work(entry, await self._admitted(entry, own), own))
        if (agreed_ms := current.agreed_ms) is None:
            self._copy.changes.tell()
        else:
            self._round = None
            await self._cut(agreed_ms, current.cursor(position))

    async def _admitted(self, entry: Entry, own: _Own | None) -> list[list[Envelope]]:
        """Blocks are run on the same thread, so keys are looked up in the state before this one."""
        if own and not any(envelope.code for request in own.requests for envelope in request):
            return own.requests
        raw = [envelope for request in entry.requests for envelope in request]
        envelopes = iter(await self._copy.work(partial(self._replica.admit, raw)))
        return [[next(envelopes) for _ in request] for request in entry.requests]

    async def _cut(self, agreed_ms: int, cursor: bytes) -> None:
        timely = [work for work in self._work if is_timely(work.entry, agreed_ms)]
        requests = [request for work in timely for request in work.requests]
        requests.sort(key=lambda request: not all(is_urgent(each.raw) for each in request))
        envelopes = [envelope for request in requests for envelope in request]
        owns = [work for work in timely if work.own]

        def on_final(outcomes: list[bytes]) -> None:
            by_envelope = dict(zip(map(id, envelopes), outcomes, strict=True)) if owns else {}
            for work in owns:
                if work.own:
                    work.own.end([by_envelope[id(x)] for each in work.requests for x in each])

        for work in self._work:
            if work.own and is_timely(work.entry, agreed_ms):
                work.own.in_block = True
            elif work.own:
                work.own.end(None)
        decisions = (work.entry.decision for work in timely)
        decided = next((each.decision for each in decisions if each and self._holds(each)), None)
        loaded = sum(map(len, envelopes)) >= LOADED_TRANSACTIONS
        self._next_reading_at = time.monotonic() + loaded * LOADED_BLOCK_SECONDS
        successors = decided.validators if decided else None
        with self._replica.metrics.stage_seconds.labels("execute").time():
            await self._copy.execute(envelopes, agreed_ms, cursor, successors, on_final)
        self._cuts.append((time.monotonic(), self._copy.head.height, position_in(cursor)))
        if not decided:
            self._begin_round()

    def _holds(self, signed: SignedDecision) -> bool:
        try:
            signed.check(self._domains.chain_id, self._validators, self._replica.verifier)
        except BadProof:
            return False
        return signed.decision.restart is None

    def _ignore(self, position: int) -> None:
        self._ignored += 1
        if time.monotonic() - self._warned_at > _WARN_SECONDS:
            self._warned_at = time.monotonic()
            message = f"no validator signed what the log has at {position}, so it is skipped"
            warn("entry.skipped", message, position=position, skipped=self._ignored)

    # Compacting

    async def _compact(self, height_of_quorum: Callable[[], int]) -> None:
        """Only behind what a quorum has sealed, so that the others can take it from them."""
        while True:
            await asyncio.sleep(COMPACT_SECONDS)
            before, position = time.monotonic() - RETAIN_SECONDS, None
            height = min(height_of_quorum(), self._copy.final.height)
            while self._cuts and self._cuts[0][0] <= before and self._cuts[0][1] <= height:
                _, _, position = self._cuts.popleft()
            if position:
                try:
                    await self._log.compact(position)
                    note("compacted", f"compacted the log to {position}", DEBUG, position=position)
                except LogUnavailable as error:
                    warn("compaction.failed", f"cannot compact the log: {error}")
                    self._cuts.appendleft((before, 0, position))
