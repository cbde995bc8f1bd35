"""A solo node without its API: admit, sequence, execute, commit and certify, all overlapping."""

import os
import queue
import threading
from contextlib import suppress

from sion.api import SignaturesAnswer, ValidatorView
from sion.crypto.verifier import BatchVerifier
from sion.ledger.chain import Block, Chain
from sion.node.base import Node
from sion.node.certifier import SoloCertifier
from sion.node.clock import Clock
from sion.node.sequencer import Busy, Limits, Stopped, Submission
from sion.node.signatures import SignatureWindow

_RETRY_SECONDS = 0.1
# A wait does not follow the clock when that is set, or when the machine sleeps.
_CLOCK_CHECK_SECONDS = 5


class Engine(Node):
    """Each stage has a thread and does its work without the GIL."""

    role = "solo"

    def __init__(
        self,
        chain: Chain,
        verifier: BatchVerifier,
        certifier: SoloCertifier,
        signatures: SignatureWindow,
        clock: Clock,
        limits: Limits | None = None,
    ) -> None:
        super().__init__(chain, verifier, signatures, clock, limits or Limits())
        self._certifier = certifier
        self._executed: queue.SimpleQueue[tuple[list[Submission], Block] | None] = (
            queue.SimpleQueue()
        )
        # Signing the same durable header again is harmless, so no certificate has to be stored.
        self.certificate = certifier.start(chain.head)()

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

    def roster(self, own_url: str) -> list[ValidatorView]:
        height = self.certificate.header.height
        return [
            ValidatorView(each.id.hex(), each.stake, height=height)
            for each in self.chain.validators.members
        ]

    def close(self) -> None:
        """Finishes what is queued."""
        self._sequencer.close()
        with self._progress:
            self._closing = True
            self._progress.notify_all()
        for thread in self._threads:
            thread.join()

    def _fail(self, error: BaseException) -> None:
        super()._fail(error)
        self._executed.put(None)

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
            self._publish(certificate)
        self._count(block, sum(len(envelope) or 1 for envelope in envelopes))
        self._sequencer.answer(submissions, outcomes)
