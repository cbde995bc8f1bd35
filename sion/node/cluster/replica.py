"""A node among others, as its API sees it. What it does in an epoch is up to its duty."""

import asyncio
import threading
import time
from collections import OrderedDict
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Protocol

from prometheus_client import Gauge

from sion import api
from sion._native.envelope import Envelope
from sion.cancelling import first_of
from sion.crypto.verifier import BatchVerifier
from sion.ledger.chain import Chain
from sion.ledger.governance import SignedDecision
from sion.ledger.headers import BadProof, Certificate, Handover
from sion.ledger.refusals import Refusal
from sion.node.base import Node
from sion.node.clock import Clock
from sion.node.cluster.copy import Copy, Executed
from sion.node.cluster.evidence import kept_evidence
from sion.node.cluster.folder import NodeFolder
from sion.node.cluster.seals import Seal, Seals
from sion.node.logs import note, warn
from sion.node.sequencer import Limits, Stopped, Submission, Unavailable
from sion.node.signatures import SignatureWindow

QUEUE_LIMITS = Limits(block_bytes=3 << 20)
"""Here the sequencer's block is an entry. With the largest request on top, it fits the log."""
ORDER_SECONDS = 10
PATIENCE_SECONDS = 3
"""Requests wait this long for trouble to pass, as it does when etcd elects a leader."""
BEHIND_SECONDS = 2
_WATCH_SECONDS = 0.25
_CURSORS_KEPT = 16


class Duty(Protocol):
    role: api.Role

    @property
    def clock_error_ms(self) -> int:
        """How far this machine's clock is ahead of most validators'."""

    async def run(self) -> None: ...

    def trouble(self) -> str | None: ...

    def roster(self, own_url: str) -> list[api.ValidatorView]: ...

    async def order(
        self, requests: list[list[Envelope]], decision: SignedDecision | None = None
    ) -> list[bytes] | None:
        """Each envelope's outcomes once certified, or None to be asked again.

        With nothing to order, it waits for a block that is made from now on.
        """


class Replica(Node):
    def __init__(
        self,
        folder: NodeFolder,
        chain: Chain,
        verifier: BatchVerifier,
        signatures: SignatureWindow,
        clock: Clock,
    ) -> None:
        super().__init__(chain, verifier, signatures, clock, QUEUE_LIMITS)
        self.folder, self._seals = folder, Seals(folder.chain)
        self.copy = Copy(chain, self._seals, verifier, self._on_sealed)
        self.certificate = self.copy.seal.certificate
        self.role = "follower"
        self.duty: Duty | None = None
        self._lasting_trouble: str | None = None
        self._cursors = OrderedDict({self.certificate.header.height: self.copy.seal.cursor})
        self._settling: set[asyncio.Task[None]] = set()
        self._loop = asyncio.get_running_loop()
        self._archivist = ThreadPoolExecutor(1, "sion-signatures")
        for name, text, read in (
            (
                "sion_epoch",
                "How often the validators have changed.",
                lambda: self.copy.validators.epoch,
            ),
            ("sion_ready", "1 while clients can be served.", lambda: self.trouble() is None),
        ):
            Gauge(name, text, registry=self.metrics.registry).set_function(read)
        self._threads = [
            threading.Thread(target=self._guard, args=(stage,), name=f"sion-{name}", daemon=True)
            for name, stage in {"admit": self._admit, "sequence": self._sequence}.items()
        ]
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        self._sequencer.abandon(Stopped("the node is stopping"))
        for thread in self._threads:
            thread.join()
        self.copy.close()
        self._archivist.shutdown()

    def take_up(self, duty: Duty | None) -> None:
        self.duty = duty
        self.role = duty.role if duty else self.role
        self.copy.changes.tell()

    async def watch(self) -> None:
        """Notes trouble that lasts, until the node fails. Ends what is being ordered then."""
        since = time.monotonic()
        try:
            while not self.failure.done():
                if (trouble := self.trouble()) is None:
                    since = time.monotonic()
                self._note_trouble(trouble if time.monotonic() - since > PATIENCE_SECONDS else None)
                self.copy.changes.tell()
                await asyncio.sleep(_WATCH_SECONDS)
            raise self.failure.result()
        finally:
            self._sequencer.abandon(Stopped("the node is stopping"))
            for task in self._settling:
                task.cancel()

    def admit(self, envelopes: list[bytes]) -> list[Envelope]:
        return self._admission.admit(envelopes)

    # The API's side

    def now_ms(self) -> int:
        if self.chain.genesis.manual_clock:
            return self.chain.head.time_ms
        return self.clock.now_ms() - (self.duty.clock_error_ms if self.duty else 0)

    def trouble(self) -> str | None:
        if stopped := super().trouble():
            return stopped
        if self._is_catching_up:
            return f"the node is catching up, and is at height {self.certificate.header.height}"
        return self.duty.trouble() if self.duty else "the node is starting an epoch"

    def submit(self, envelopes: list[bytes]) -> "Future[list[bytes]]":
        if envelopes:
            self._refuse_as_follower()
        if self._lasting_trouble and (trouble := self.trouble()):
            raise Unavailable(trouble, untaken=True)
        return super().submit(envelopes)

    async def reach(self, height: int) -> None:
        def reached() -> bool:
            return self.copy.final.height >= height and not self._is_catching_up

        if not (reached() or await self.copy.changes.until(reached, BEHIND_SECONDS)):
            behind = f"the node is at height {self.copy.final.height}, behind the chain"
            raise Unavailable(f"{behind}; ask another, or again shortly", untaken=True)

    def roster(self, own_url: str) -> list[api.ValidatorView]:
        if self.duty:
            return self.duty.roster(own_url)
        members = self.copy.validators.members
        return [api.ValidatorView(each.id.hex(), each.stake, each.url or None) for each in members]

    def handovers(self, epoch: int, limit: int) -> list[Handover]:
        epochs = range(epoch, min(epoch + limit, self.copy.validators.epoch))
        return list(map(self._seals.handover, epochs))

    @property
    def proof(self) -> Certificate | None:
        return self.copy.seal.proof

    def cursor_of(self, certificate: Certificate) -> bytes:
        return self._cursors.get(certificate.header.height, b"")

    def evidence(self) -> list[api.EvidenceView]:
        return kept_evidence(self.folder.evidence)

    async def decide(self, signed: SignedDecision) -> None:
        copy, successors = self.copy, signed.decision.validators
        if signed.decision.restart:
            raise BadProof("a restart goes to each validator, with `sion node run --restart`")
        if copy.validators == successors:  # as when the same request is sent again
            return
        self._refuse_as_follower()
        if successors.epoch > copy.validators.epoch + 1 and (trouble := self.trouble()):
            raise Unavailable(trouble, untaken=True)  # it may be the one that is behind
        signed.check(self.chain.domains.chain_id, copy.validators, self.verifier)
        while copy.validators.epoch < successors.epoch:
            await self._order([], signed)
        if self._seals.handover(successors.epoch - 1).successors != successors:
            raise BadProof("another decision has ended that epoch; propose it again")

    # A submission's way

    def _sequence(self) -> None:
        while submissions := self._sequencer.next_block():
            self._loop.call_soon_threadsafe(self._start_settling, submissions)

    def _start_settling(self, submissions: list[Submission]) -> None:
        task = asyncio.create_task(self._settle(submissions))
        self._settling.add(task)
        task.add_done_callback(self._settling.discard)

    async def _settle(self, submissions: list[Submission]) -> None:
        try:
            self._sequencer.answer(submissions, await self._outcomes(submissions))
        except Unavailable as error:
            self._sequencer.give_up(submissions, error)
        except Exception as error:
            self._fail(error)

    async def _outcomes(self, submissions: list[Submission]) -> list[bytes]:
        envelopes = [each for submission in submissions for each in submission.admitted]
        wanted = [[x for x in each.admitted if may_run(x)] for each in submissions]
        requests = [request for request in wanted if request]
        asks = not all(each.raw for each in submissions) and self.pulse > self.copy.final.pulse
        ordered = iter(await self._order(requests) if requests or asks else ())
        hopeless = [each for each in envelopes if not may_run(each)]
        self.metrics.transactions.labels("not_kept").inc(sum(len(x) or 1 for x in hopeless))
        rejected = iter(
            await self.copy.work(partial(self.chain.rejections, hopeless)) if hopeless else ()
        )
        return [next(ordered if may_run(each) else rejected) for each in envelopes]

    async def _order(
        self, requests: list[list[Envelope]], decision: SignedDecision | None = None
    ) -> list[bytes]:
        untaken, changes = True, self.copy.changes
        outcomes: list[bytes] | None = None

        async def order() -> None:
            nonlocal untaken, outcomes
            while outcomes is None:
                await changes.until(lambda: self.trouble() is None)
                if requests:
                    self._refuse_as_follower(untaken=untaken)
                if duty := self.duty:
                    untaken = False
                    outcomes = await duty.order(requests, decision)

        await first_of(order(), changes.until(lambda: self._lasting_trouble, ORDER_SECONDS))
        if outcomes is None:
            slow = f"nothing was certified for this request in {ORDER_SECONDS} s"
            raise Unavailable(self.trouble() or slow, untaken=untaken)
        return outcomes

    def _on_sealed(self, seal: Seal, blocks: list[Executed]) -> None:
        certificate = seal.certificate
        self._cursors[certificate.header.height] = seal.cursor
        if len(self._cursors) > _CURSORS_KEPT:
            self._cursors.popitem(last=False)
        self._publish(certificate)
        for each in blocks:
            each.on_final(each.outcomes)
            self._count(each.block, sum(len(envelope) or 1 for envelope in each.envelopes))
            verified = [envelope.raw for envelope in each.envelopes if not envelope.code]
            signatures = certificate.signatures if each.header == certificate.header else {}
            keep = partial(
                self.signatures.add, each.header.height, api.SignaturesAnswer(verified, signatures)
            )
            self._archivist.submit(self._guard, keep)

    # Trouble

    @property
    def _is_catching_up(self) -> bool:
        return not self.certificate.signatures and self.certificate.header.height > 0

    def _refuse_as_follower(self, *, untaken: bool = True) -> None:
        if self.duty and self.role == "follower":
            urls = [each.url for each in self.copy.validators.members if each.url]
            example = f", such as {urls[0]}" if urls else ""
            message = f"this node only follows the chain; send that to a validator{example}"
            raise Unavailable(message, untaken=untaken)

    def _note_trouble(self, trouble: str | None) -> None:
        if trouble and not self._lasting_trouble:
            warn("trouble", trouble, height=self.copy.final.height)
        elif self._lasting_trouble and not trouble:
            note("ready", "the trouble has passed", height=self.copy.final.height)
        self._lasting_trouble = trouble


def may_run(envelope: Envelope) -> bool:
    """A node that is behind may lack keys that the chain has, so a block has to say that."""
    return envelope.code in (0, Refusal.UNKNOWN_KEYS)
