"""A piece of work and all that has happened to it. Its stage follows from that."""

from enum import StrEnum

import msgspec
from msgspec import Struct

from sion.channels import Event
from sion.crypto.hashing import Domain
from sion.work.gate import Standing
from sion.work.rules import Admission, Mode

_MANDATE = Domain("work mandate")


class Stage(StrEnum):
    ENDED = "ended"
    ASKS = "waiting for an answer"
    NEEDS_APPROVAL = "waiting for approval"
    BLOCKED = "blocked"
    FAILED = "failed"
    WORKING = "working"
    QUEUED = "queued"
    IDLE = "waiting for a message"


class End(StrEnum):
    COMPLETED = "completed"
    DROPPED = "dropped"
    STOPPED = "stopped"
    REVOKED = "revoked"


class Purpose(StrEnum):
    ACKNOWLEDGEMENT = "acknowledgement"
    ANSWER = "answer"
    RESULT = "result"
    QUESTION = "question"
    NOTICE = "notice"


class Mandate(Struct, frozen=True, omit_defaults=True, gc=False):
    """Why the work was taken on. It never changes, and the ledger has its digest.

    Defaults are left out, here and in all that it holds, so that a new field changes no digest.
    """

    agent: str
    item: str
    title: str
    request: Event
    standing: Standing
    admission: Admission
    rules_version: str
    mode: Mode
    salt: str
    """Or anyone could try the thread's messages against the digest."""
    rules: dict[str, str] = {}
    """Those that covered it, if nobody asked."""

    @property
    def digest(self) -> bytes:
        # As it reads back from the store, where a time given as an int has become a float.
        stored = msgspec.json.decode(msgspec.json.encode(self), type=Mandate)
        return _MANDATE.digest(msgspec.json.encode(stored, order="sorted"))


class Input(Struct, frozen=True, omit_defaults=True, gc=False):
    """A message to open work. Without an event, it is the operator's."""

    at_seconds: float
    name: str
    text: str
    standing: Standing
    directs: bool
    event: Event | None = None

    @property
    def breaks_silence(self) -> bool:
        return self.directs and bool(self.event and self.event.addressed)


class Report(Struct, frozen=True):
    at_seconds: float
    state: str
    summary: str


class Outgoing(Struct, omit_defaults=True, gc=False):
    purpose: Purpose
    text: str
    address: str
    sent_seconds: float | None = None
    tries: int = 0
    next_seconds: float = 0
    unsure_since: float | None = None
    """Stored before an attempt, and kept while any attempt may have posted it."""
    error: str | None = None
    held: bool = False
    """It waits for the operator."""

    @property
    def is_unasked_question(self) -> bool:
        return self.purpose is Purpose.QUESTION and not (self.sent_seconds or self.unsure_since)


class Approval(Struct, omit_defaults=True):
    """A call that waits, and once there is one, the decision on it."""

    request: str
    turn: int
    call: str
    why: str
    by: str | None = None
    at_seconds: float | None = None
    declined: str | None = None


class Ending(Struct, frozen=True):
    how: End
    why: str
    at_seconds: float


class Item(Struct, kw_only=True, omit_defaults=True):
    number: int
    mandate: Mandate
    session: str
    outside: str | None = None
    """Why its session starts tainted."""
    silent: bool = False
    claim: str | None = None
    closing_claim: str | None = None
    claim_error: str | None = None

    inputs: list[Input] = []
    heard: int = 0
    """How many of those its session has been given."""
    handed_back: list[int] = []
    reports: list[Report] = []
    outbox: list[Outgoing] = []

    must_run: bool = True
    """It has a run due that no new message calls for: its first, or one more."""
    in_run: bool = False
    """A run began, and what came of it is not yet recorded."""
    turns_recorded: int = 0
    """Its session's turns as of the last run that is."""
    has_reported: bool = False
    """In that run, and more than its progress."""
    last_call: tuple[str, str] | None = None
    """The latest of its own tools' calls and its result, in case a crash brings that again."""

    question: str | None = None
    approval: Approval | None = None
    blocked: str | None = None
    failed: str | None = None
    has_told_stuck: bool = False
    ending: Ending | None = None

    @property
    def id(self) -> str:
        return self.mandate.item

    @property
    def thread(self) -> str:
        return self.mandate.request.thread

    @property
    def stage(self) -> Stage:
        undecided = self.approval and self.approval.by is None
        facts = (self.ending, self.question, undecided, self.blocked, self.failed, self.in_run)
        matches = zip(Stage, (*facts, self.is_runnable, True), strict=True)
        return next(stage for stage, fact in matches if fact)

    @property
    def state(self) -> str:
        """Its stage, or how it ended."""
        return self.ending.how if self.ending else self.stage

    @property
    def is_runnable(self) -> bool:
        if self.ending or self.in_run:
            return not self.ending
        if self.approval:
            return self.approval.by is not None
        held = self.question or self.blocked or self.failed
        return not held and (self.must_run or self.heard < len(self.inputs))

    @property
    def keeps_a_person_waiting(self) -> bool:
        asked = self.mandate.admission is Admission.EXPLICIT and (self.must_run or self.in_run)
        return asked or bool(self.approval) or any(m.directs for m in self.inputs[self.heard :])

    @property
    def owes_claim(self) -> bool:
        cut_short = self.ending and self.ending.how in (End.STOPPED, End.REVOKED)
        return self.claim is None or bool(cut_short and self.closing_claim is None)

    @property
    def unsent(self) -> Outgoing | None:
        """The next message to send. Later ones wait behind it."""
        return next((each for each in self.outbox if each.sent_seconds is None), None)

    @property
    def is_active(self) -> bool:
        """Whether a runner has anything left to do for it."""
        return not self.ending or self.owes_claim or self.unsent is not None


class Unweighed(Struct, frozen=True):
    """An event that waits for the assessor's model to answer again."""

    event: Event
    tries: int
    next_seconds: float
    error: str


class Decision(Struct, frozen=True, omit_defaults=True):
    """What became of one event."""

    at_seconds: float
    event: str
    watch: str
    thread: str
    author: str
    text: str
    """Its start."""
    rules_version: str
    outcome: str
    why: str
    would: bool = False
    """It would have been taken on, but for the mode."""
    item: str | None = None
