"""The queues between a node's stages, and the choice of when a block ends."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from math import inf

from sion._native.envelope import Envelope
from sion.errors import SionError
from sion.ledger.transactions import is_urgent


class Busy(SionError):
    """The queue is full. Nothing was taken, so the same request can be sent again."""


class Unavailable(SionError):
    """Another node may do better. What was submitted may still run, unless it is `untaken`."""

    def __init__(self, message: str, *, untaken: bool = False) -> None:
        super().__init__(message)
        self.untaken = untaken


class Stopped(Unavailable):
    pass


@dataclass(frozen=True)
class Limits:
    queue_bytes: int = 48 << 20
    urgent_queue_bytes: int = 64 << 20
    """Anyone can make junk look urgent, so this has room for a request from every connection."""
    admission_bytes: int = 1 << 20
    block_transactions: int = 32_768
    block_bytes: int = 48 << 20
    block_seconds: float = 0.1


# What an envelope or a submission costs besides its bytes, so that tiny ones fill the queue too.
_OVERHEAD_BYTES = 512
URGENT_BYTES_MAX = 32 << 10
"""It fits a suspension with a dual signature and its keys."""
_FULL = "the node's queue is full; send the same bytes again shortly"


def queued_size(envelopes: list[bytes]) -> int:
    return sum(map(len, envelopes)) + _OVERHEAD_BYTES * (len(envelopes) + 1)


@dataclass(eq=False)
class Submission:
    """Envelopes that stay together and in order. With none, it asks for a current header."""

    raw: list[bytes]
    admitted: list[Envelope] = field(default_factory=list)
    outcomes: "Future[list[bytes]]" = field(default_factory=Future)

    def __post_init__(self) -> None:
        self.size = queued_size(self.raw)
        # An overseer needs a current header to sign by, so asking for one is urgent too.
        self.urgent = self.size <= URGENT_BYTES_MAX and all(map(is_urgent, self.raw))
        self.outcomes.set_running_or_notify_cancel()  # a caller that gives up cannot recall it

    @property
    def transactions(self) -> int:
        return sum(map(len, self.admitted))


class _Lane:
    """A queue in which urgent submissions go first, but cannot keep the others waiting."""

    def __init__(self) -> None:
        self.urgent: deque[Submission] = deque()
        self.others: deque[Submission] = deque()
        self._went_alone = False

    def __bool__(self) -> bool:
        return bool(self.urgent or self.others)

    def add(self, submission: Submission) -> None:
        (self.urgent if submission.urgent else self.others).append(submission)

    def take(self, fill: Callable[[Submission], float], urgent_max: float) -> list[Submission]:
        """Urgent ones go alone, which is quicker, but not twice running. Others then get half."""
        taken, total = [], 0.0
        while self.urgent and total < urgent_max:
            taken.append(self.urgent.popleft())
            total += fill(taken[-1])
        self._went_alone = bool(taken) and not self._went_alone
        total = min(total, 0.5)
        while self.others and total < 1 and not self._went_alone:
            taken.append(self.others.popleft())
            total += fill(taken[-1])
        return taken


class Sequencer:
    """The `next_` methods wait for work, and return none once it has all been handed out."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._changed = threading.Condition()
        self._unanswered: set[Submission] = set()
        self._arrived, self._ready = _Lane(), _Lane()
        self._admitting = False
        self._ready_transactions = self._ready_bytes = 0
        self._ready_since = 0.0
        self._blocks_under_way = 0
        self._closed = False
        self._queued: Counter[bool] = Counter()
        """Bytes, by whether they are urgent."""

    @property
    def queued_bytes(self) -> int:
        return self._queued[False] + self._queued[True]

    @property
    def is_crowded(self) -> bool:
        """Whether a request of very many envelopes is unlikely to find room."""
        return self._queued[False] > 0.9 * self._limits.queue_bytes

    def offer(self, submission: Submission) -> None:
        with self._changed:
            if self._closed:
                raise Stopped("the node is stopping", untaken=True)
            if not self._enter(submission):
                raise Busy(_FULL)
            self._arrived.add(submission)
            self._changed.notify_all()

    def _enter(self, submission: Submission) -> bool:
        limits, queued = self._limits, self._queued[submission.urgent]
        room = limits.urgent_queue_bytes if submission.urgent else limits.queue_bytes
        if queued and queued + submission.size > room:
            return False
        self._unanswered.add(submission)
        self._queued[submission.urgent] += submission.size
        return True

    def _leave(self, submission: Submission) -> None:
        self._unanswered.remove(submission)
        self._queued[submission.urgent] -= submission.size

    def next_to_admit(self) -> list[Submission]:
        with self._changed:
            self._changed.wait_for(lambda: self._arrived or self._closed)
            taken = self._arrived.take(lambda each: each.size / self._limits.admission_bytes, inf)
            self._admitting = bool(taken)
            return taken

    def admitted(self, submissions: list[Submission]) -> None:
        with self._changed:
            if not self._ready:
                self._ready_since = time.monotonic()
            for submission in submissions:
                if submission in self._unanswered and self._keeps_a_place(submission):
                    self._ready.add(submission)
                    self._ready_transactions += submission.transactions
                    self._ready_bytes += submission.size
            self._admitting = False
            self._changed.notify_all()

    def _keeps_a_place(self, submission: Submission) -> bool:
        """What only looked urgent needs room among the others."""
        if submission.urgent and any(envelope.code for envelope in submission.admitted):
            self._leave(submission)
            submission.urgent = False
            if not self._enter(submission):
                submission.outcomes.set_exception(Busy(_FULL))
                return False
        return True

    def next_block(self) -> list[Submission]:
        with self._changed:
            while (delay := self._delay()) != 0:
                self._changed.wait(delay)
            taken = self._ready.take(lambda each: self._fill(each.transactions, each.size), 0.5)
            self._ready_bytes -= sum(submission.size for submission in taken)
            self._ready_transactions -= sum(submission.transactions for submission in taken)
            self._ready_since = time.monotonic()
            self._blocks_under_way += 1
            return taken

    def _fill(self, transactions: int, size: int) -> float:
        return max(transactions / self._limits.block_transactions, size / self._limits.block_bytes)

    def _delay(self) -> float | None:
        """How long the next block should wait, or None for until something changes.

        Each block costs an fsync and a certificate. So an idle node seals at once, and a busy
        one lets the block grow while more is coming or the last one is still being committed.
        """
        more_coming = self._admitting or bool(self._arrived)
        if not self._ready:
            return 0 if self._closed and not more_coming else None
        if self._blocks_under_way > 1:
            return None
        full = self._fill(self._ready_transactions, self._ready_bytes) >= 1
        if full or self._ready.urgent or not (more_coming or self._blocks_under_way):
            return 0
        return max(0, self._ready_since + self._limits.block_seconds - time.monotonic())

    def answer(self, block: list[Submission], outcomes: list[bytes]) -> None:
        answering, start = self._finish(block), 0
        for submission in block:
            end = start + len(submission.raw)
            if submission in answering:
                submission.outcomes.set_result(outcomes[start:end])
            start = end

    def give_up(self, block: list[Submission], error: Unavailable) -> None:
        for submission in self._finish(block):
            submission.outcomes.set_exception(error)

    def _finish(self, block: list[Submission]) -> set[Submission]:
        with self._changed:
            answering = self._unanswered.intersection(block)
            for submission in answering:
                self._leave(submission)
            self._blocks_under_way -= 1
            self._changed.notify_all()
        return answering

    def close(self) -> None:
        """Takes no more, and lets what is queued finish."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def abandon(self, error: Stopped) -> None:
        """Takes no more, and fails all that is unanswered."""
        with self._changed:
            abandoned, self._unanswered = self._unanswered, set()
            self._arrived, self._ready = _Lane(), _Lane()
            self._closed, self._admitting, self._queued = True, False, Counter()
            self._changed.notify_all()
        for submission in abandoned:
            submission.outcomes.set_exception(error)
