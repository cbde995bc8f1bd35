"""What is kept of a session besides its messages and its journal."""

from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from sion.agent.messages import Call
from sion.agent.settings import Settings
from sion.agent.tools import Output, SkillUse

TAINT_SECONDS = 24 * 3600
REQUEST_DIGITS = 8
_SOURCE_LENGTH_MAX = 200


class Status(StrEnum):
    RUNNING = "running"
    INTERRUPTED = "interrupted"
    """Never stored: a session that is stored as running, and that no process holds."""
    DONE = "done"
    NEEDS_APPROVAL = "needs approval"
    ASKS = "asks a question"
    OUT_OF_TURNS = "out of turns"
    OUT_OF_BUDGET = "out of budget"
    STUCK = "stuck"
    UNVERIFIED = "unverified"
    CANNOT_COMPLETE = "cannot complete"
    STOPPED = "stopped"
    MODEL_FAILURE = "model failure"

    @property
    def waits(self) -> bool:
        return self in (Status.NEEDS_APPROVAL, Status.ASKS)

    @property
    def was_cut_short(self) -> bool:
        """By something other than the work itself."""
        return self in (Status.INTERRUPTED, Status.STOPPED, Status.MODEL_FAILURE)


class Decision(Struct, frozen=True):
    """A person's answer about one call: the one with this key, in this turn of the session."""

    key: str
    turn: int
    call: str
    """The start of its text."""
    approved: bool
    by: str
    at_seconds: float
    always: str | None = None
    """A rule for the calls that need not be asked about again in this session."""


class Waiting(Struct, frozen=True):
    """The call that a session waits with, for approval or for the answer to its question."""

    key: str
    call: Call
    why: str
    rule: str | None = None
    """The narrowest allowance that would let this call run. None if no allowance can, and empty if
    a person must word it."""

    @property
    def request(self) -> str:
        return self.key[:REQUEST_DIGITS]


class Marks(Struct, frozen=True, omit_defaults=True):
    """What a session has read that keeps it from sending or spending unasked."""

    outside: str | None = None
    outside_at_seconds: float = 0
    confidential: str | None = None
    quarantined: tuple[str, ...] = ()
    """The strings that came out of quarantine, case-folded."""
    skills: tuple[SkillUse, ...] = ()

    @property
    def ever_outside(self) -> str | None:
        """For what it writes down. A taint lapses, but what was read is still before its model."""
        return self.outside or ("text out of quarantine" if self.quarantined else None)

    def taint(self, now_seconds: float) -> str | None:
        return self.outside if now_seconds - self.outside_at_seconds < TAINT_SECONDS else None

    def after(self, output: Output, now_seconds: float) -> "Marks":
        marks = self
        if output.outside is not None:
            source = output.outside[:_SOURCE_LENGTH_MAX] or "a tool"
            marks = replace(marks, outside=source, outside_at_seconds=now_seconds)
        if output.confidential is not None:
            marks = replace(
                marks, confidential=output.confidential[:_SOURCE_LENGTH_MAX] or "a tool"
            )
        if output.quarantined:
            marks = replace(
                marks, quarantined=tuple(sorted({*marks.quarantined, *output.quarantined}))
            )
        if output.skill and output.skill not in marks.skills:
            marks = replace(marks, skills=(*marks.skills, output.skill))
        return marks


class Compaction(Struct, frozen=True, omit_defaults=True):
    """How the model's view differs from the transcript. Positions count the session's messages."""

    kept_from: int = 1
    """Those between the task and this one are replaced by the summary."""
    whole_from: int = 1
    """Long results before this one are stubs."""
    summary: str = ""
    story: str = ""
    """The part of the summary that cannot be made again from the transcript."""


class Duty(Struct, frozen=True):
    """What a session serves, whose own tools and limits it must never run without."""

    kind: str
    name: str


class SessionRecord(Struct, frozen=True, kw_only=True):
    """Ids are hex."""

    id: str
    chain: str
    agent: str
    wallet: str
    settings: Settings
    system: str = ""
    instructed: str | None = None
    """A digest of the operator's instructions that `system` holds."""
    task: str = ""
    started_seconds: float
    profile: str | None = None
    duty: Duty | None = None
    heard: int = 0
    """How many of its duty's or its chat's messages it has been given."""
    answered_from: int = 0
    """Where the messages begin that came of a person's latest message or decision."""
    lineage: tuple[str, ...] = ()
    """Its agent and those above it, where they were known without the node."""
    above: tuple[str, ...] = ()
    """The session that spawned this one's agent, and then those above it."""
    status: Status = Status.RUNNING
    why: str = ""
    """What led to an ending that is neither done nor a wait."""
    waiting: Waiting | None = None
    decisions: tuple[Decision, ...] = ()
    held_tools: dict[str, str] = {}
    """Why each of these waits for a person, until one of its calls is approved."""
    marks: Marks = Marks()
    undone: tuple[tuple[int, int], ...] = ()
    """The start and the end of each stretch of messages that a person took back."""
    compaction: Compaction = Compaction()

    @property
    def parent(self) -> str | None:
        return self.above[0] if self.above else None

    @property
    def depth(self) -> int:
        return len(self.above)
