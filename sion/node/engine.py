"""A solo node without its API: admit, sequence, execute, commit and certify, all overlapping."""

import os
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from itertools import islice

from sion.api import SignaturesAnswer
from sion.crypto.verifier import BatchVerifier
from sion.errors import SionError
from sion.ledger.chain import Block, Chain
from sion.ledger.headers import Certificate
from sion.node.admission import Admission
from sion.node.certifier import SoloCertifier
from sion.node.clock import Clock
from sion.node.metrics import Metrics
from sion.node.sequencer import Busy, Limits, Sequencer, Stopped, Submission
from sion.node.signatures import SignatureWindow

_RETRY_SECONDS = 0.1
# A wait does not follow the clock when that is set, or when the machine sleeps.
_CLOCK_CHECK_SECONDS = 5


class Engine:
    """Each stage has a thread and does its work without the GIL.

    An error in any stage stops them all. What was answered is durable; the rest get `Stopped`.
    """

    def __init__(
        self,
        chain: Chain,
        verifier: BatchVerifier,
        certifier: SoloCertifier,
        signatures: SignatureWindow,
        clock: Clock,
        limits: Limits | None = None,
    ) -> None:
        self.chain, self.signatures, self.clock = chain, signatures, clock
        self.metrics = Metrics()
        self.failure: Future[BaseException] = Future()
        """Gets the error that stopped the engine, if one does."""
        self.on_certified: Callable[[], None] = lambda: None
        """Called on the committing thread after each block."""

        self._admission = Admission(chain, verifier)
        self._certifier = certifier
        self._sequencer = Sequencer(limits or Limits())
        self._executed: queue.SimpleQueue[tuple[list[Submission], Block] | None] = (
            queue.SimpleQueue()
        )
        self._progress = threading.Condition()
        # Signing the same durable header again is harmless, so no certificate has to be stored.
        self.certificate = certifier.start(chain.head)()
        self.metrics.queue_bytes.set_function(lambda: self._sequencer.queued_bytes)
        self.metrics.height.set_function(lambda: self.certificate.header.height)

        self._closing = False
        stages = {
            "admit": self._admit,
            "execute": self._execute,
            "commit": self._commit,
            "rounds": self._open_rounds,
        }
        self._threads = [
            threading.Thread(target=self._guard, args=(stage,), name=f"sion-{name}", daemon=True)
            for name, stage in stages.items()
        ]
        for thread in self._threads:
            thread.start()

    @property
    def pulse(self) -> int:
        return max(self.chain.genesis.pulse_at(self.clock.now_ms()), self.chain.head.pulse)

    def submit(self, envelopes: list[bytes]) -> "Future[list[bytes]]":
        """Each envelope's outcomes as MessagePack, once durable. Raises `Busy` or `Stopped`.

        With no envelopes, the future ends once this Pulse has a certified block.
        """
        submission = Submission(envelopes)
        self._sequencer.offer(submission)
        return submission.outcomes

    def certificate_from(self, height: int) -> Certificate:
        """Waits for the certificate of an executed block, or of a later one."""
        with self._progress:
            while self.certificate.header.height < height:
                if self.failure.done():
                    raise Stopped("the node has stopped after an error")
                self._progress.wait()
            return self.certificate

    def close(self) -> None:
        """Finishes what is queued."""
        self._sequencer.close()
        with self._progress:
            self._closing = True
            self._progress.notify_all()
        for thread in self._threads:
            thread.join()

    def _guard(self, stage: Callable[[], None]) -> None:
        try:
            stage()
        except BaseException as error:
            with self._progress:
                if not self.failure.done():
                    self.failure.set_result(error)
                self._progress.notify_all()
            cause = error if isinstance(error, SionError) else "an internal error"
            self._sequencer.abandon(Stopped(f"the node has stopped: {cause}"))
            self._executed.put(None)

    def _admit(self) -> None:
        timer = self.metrics.stage_seconds.labels("admit")
        while submissions := self._sequencer.next_to_admit():
            with timer.time():
                raw = [envelope for submission in submissions for envelope in submission.raw]
                envelopes = iter(self._admission.admit(raw))
                for submission in submissions:
                    submission.admitted = list(islice(envelopes, len(submission.raw)))
            self._sequencer.admitted(submissions)

    def _execute(self) -> None:
        timer = self.metrics.stage_seconds.labels("execute")
        while submissions := self._sequencer.next_block():
            with timer.time():
                now_ms = self.clock.now_ms()
                stale = self.chain.genesis.pulse_at(now_ms) > self.chain.head.pulse
                block = self.chain.execute(
                    [envelope for submission in submissions for envelope in submission.admitted],
                    now_ms,
                    even_if_empty=stale and not all(submission.raw for submission in submissions),
                    entropy=os.urandom(32),
                )
            self._executed.put((submissions, block))
        self._executed.put(None)

    def _commit(self) -> None:
        timer = self.metrics.stage_seconds.labels("commit")
        while work := self._executed.get():
            with timer.time():
                self._commit_block(*work)
            del work  # or an idle node would hold on to its last block

    def _open_rounds(self) -> None:
        """Asks for a block when a storage round begins, since an idle chain seals none."""
        while True:
            with self._progress:
                if self._closing or self.failure.done():
                    return
                if (seconds := self._seconds_to_next_round()) != 0:
                    self._progress.wait(seconds)
                    continue
            # A busy node is sealing blocks anyway.
            with suppress(Busy, Stopped):
                self.submit([]).result()
                continue
            with self._progress:
                self._progress.wait(_RETRY_SECONDS)

    def _seconds_to_next_round(self) -> float | None:
        genesis, pulse = self.chain.genesis, self.chain.next_round
        if pulse is None:
            return None
        remaining_ms = genesis.time_ms + pulse * genesis.pulse_ms - self.clock.now_ms()
        return min(max(0, remaining_ms) / 1000, _CLOCK_CHECK_SECONDS)

    def _commit_block(self, submissions: list[Submission], block: Block) -> None:
        envelopes = [envelope for submission in submissions for envelope in submission.admitted]
        certified = self._certifier.start(block.header) if block.header else None
        outcomes = self.chain.commit(block)
        if certified:
            certificate = certified()
            verified = [envelope.raw for envelope in envelopes if not envelope.code]
            self.signatures.add(
                certificate.header.height, SignaturesAnswer(verified, certificate.signatures)
            )
            with self._progress:
                self.certificate = certificate
                self._progress.notify_all()
            self.on_certified()
            self.metrics.block_transactions.observe(block.built.transactions)

        kept = block.built.transactions - block.processed_due
        successes = block.built.successes - block.processed_due
        count = self.metrics.transactions.labels
        count("success").inc(successes)
        count("failed").inc(kept - successes)
        count("not_kept").inc(sum(len(envelope) or 1 for envelope in envelopes) - kept)
        self._sequencer.answer(submissions, outcomes)
