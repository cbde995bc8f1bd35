"""What the API needs of a node, whether it orders alone, validates with others or only reads."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from itertools import islice

from sion import api
from sion.crypto.verifier import BatchVerifier
from sion.errors import SionError
from sion.ledger.chain import Block, Chain
from sion.ledger.governance import SignedDecision
from sion.ledger.headers import BadProof, Certificate, Handover
from sion.node.admission import Admission
from sion.node.clock import Clock
from sion.node.metrics import Metrics
from sion.node.sequencer import Limits, Sequencer, Stopped, Submission, Unavailable
from sion.node.signatures import SignatureWindow

CERTIFICATE_SECONDS = 10


class Node(ABC):
    """An error in any stage stops all. What was answered is durable; the rest get `Stopped`."""

    role: api.Role
    certificate: Certificate
    """Of the newest block that may be shown. It has no signatures if a later header proved it."""

    def __init__(
        self,
        chain: Chain,
        verifier: BatchVerifier,
        signatures: SignatureWindow,
        clock: Clock,
        limits: Limits,
    ) -> None:
        self.chain, self.verifier = chain, verifier
        self.signatures, self.clock = signatures, clock
        self.metrics = Metrics()
        self.failure: Future[BaseException] = Future()
        """Gets the error that stopped the node, if one does."""
        self.on_certified: Callable[[], None] = lambda: None
        """Called after each block, on any thread."""
        self._admission = Admission(chain, verifier)
        self._sequencer = Sequencer(limits)
        self._progress = threading.Condition()
        self.metrics.queue_bytes.set_function(lambda: self._sequencer.queued_bytes)
        self.metrics.height.set_function(lambda: self.certificate.header.height)

    @property
    def pulse(self) -> int:
        return max(self.chain.genesis.pulse_at(self.now_ms()), self.chain.head.pulse)

    def now_ms(self) -> int:
        return self.clock.now_ms()

    def submit(self, envelopes: list[bytes]) -> "Future[list[bytes]]":
        """Each envelope's outcomes as MessagePack, once durable. Raises `Busy` or `Unavailable`.

        With no envelopes, the future ends once this Pulse has a certified block.
        """
        submission = Submission(envelopes)
        self._sequencer.offer(submission)
        return submission.outcomes

    @property
    def is_crowded(self) -> bool:
        return self._sequencer.is_crowded

    def certificate_from(self, height: int) -> Certificate:
        """Waits for the certificate of an executed block, or of a later one."""

        def settled() -> bool:
            return self.certificate.header.height >= height or self.failure.done()

        with self._progress:
            self._progress.wait_for(settled, CERTIFICATE_SECONDS)
            if self.certificate.header.height >= height:
                return self.certificate
        if self.failure.done():
            raise Stopped("the node has stopped after an error")
        raise Unavailable(self.trouble() or f"block {height} is not certified yet")

    def trouble(self) -> str | None:
        """Why a client should ask another node, if it should."""
        return "the node has stopped after an error" if self.failure.done() else None

    async def reach(self, height: int) -> None:  # noqa: B027
        """Before a read by a client that has seen this height. Raises `Unavailable` if behind."""

    def handovers(self, epoch: int, limit: int) -> list[Handover]:
        """Those that end this epoch and the later ones."""
        return []

    @property
    def proof(self) -> Certificate | None:
        """Of the later header that proved `certificate`'s, if that has no signatures."""
        return None

    def cursor_of(self, certificate: Certificate) -> bytes:
        """The place in the validators' log that a recent header's beacon commits to."""
        return b""

    def evidence(self) -> list[api.EvidenceView]:
        return []

    async def decide(self, signed: SignedDecision) -> None:
        raise BadProof("a solo node's validators cannot change, since it holds all their keys")

    @abstractmethod
    def roster(self, own_url: str) -> list[api.ValidatorView]: ...

    def _guard(self, stage: Callable[[], None]) -> None:
        try:
            stage()
        except BaseException as error:
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        with self._progress:
            if not self.failure.done():
                self.failure.set_result(error)
            self._progress.notify_all()
        cause = error if isinstance(error, SionError) else "an internal error"
        self._sequencer.abandon(Stopped(f"the node has stopped: {cause}"))

    def _admit(self) -> None:
        timer = self.metrics.stage_seconds.labels("admit")
        while submissions := self._sequencer.next_to_admit():
            with timer.time():
                raw = [envelope for submission in submissions for envelope in submission.raw]
                envelopes = iter(self._admission.admit(raw))
                for submission in submissions:
                    submission.admitted = list(islice(envelopes, len(submission.raw)))
            self._sequencer.admitted(submissions)

    def _publish(self, certificate: Certificate) -> None:
        with self._progress:
            self.certificate = certificate
            self._progress.notify_all()
        self.on_certified()

    def _count(self, block: Block, offered: int) -> None:
        kept = block.built.transactions - block.ledgers_own
        successes = block.built.successes - block.ledgers_own
        count = self.metrics.transactions.labels
        count("success").inc(successes)
        count("failed").inc(kept - successes)
        count("not_kept").inc(offered - kept)
        if block.header:
            self.metrics.block_transactions.observe(block.built.transactions)
