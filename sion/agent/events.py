"""What a run reports as it goes, and how a transcript shows it."""

from collections.abc import Callable
from dataclasses import dataclass

from sion.agent.messages import Call, CallResult
from sion.agent.record import SessionRecord, Status, Waiting
from sion.text import printable

RESULT_SHOWN_MAX = 400

_SPEAKER = "agent: "


@dataclass(frozen=True)
class Started:
    session: SessionRecord


@dataclass(frozen=True)
class Said:
    text: str


@dataclass(frozen=True)
class Called:
    call: Call


@dataclass(frozen=True)
class Answered:
    result: CallResult


@dataclass(frozen=True)
class Asked:
    session: SessionRecord
    waiting: Waiting


@dataclass(frozen=True)
class Noticed:
    """What the runtime itself did or found, such as a retry. Any text so far streamed is void."""

    text: str


@dataclass(frozen=True)
class Ended:
    session: SessionRecord


Event = Started | Said | Called | Answered | Asked | Noticed | Ended
Listener = Callable[[Event], None]


def transcript_line(event: Event) -> str:
    """Safe to print. Only what the model says takes several lines, and those are indented so
    that none can pass for the runtime's."""
    match event:
        case Started(session):
            return f"session {session.id} for agent {session.agent[:8]}"
        case Said(text):
            lines = text.replace("\r\n", "\n").strip().expandtabs(4).split("\n")
            return _SPEAKER + ("\n" + " " * len(_SPEAKER)).join(map(printable, lines))
        case Called(call):
            return f"  → {printable(call.text)}"
        case Answered(result):
            mark = "←" if result.status == "ok" else "✗"
            return f"  {mark} {_shown(result.text)}"
        case Asked(session, waiting) if session.status is Status.ASKS:
            return f"  ? waits for an answer: {way_on(session)}"
        case Asked(session, waiting):
            return f"  ? waits for a person, since {printable(waiting.why)}: {way_on(session)}"
        case Noticed(text):
            return f"  ! {_shown(text)}"
        case Ended(session):
            return f"session {session.id}: {session.status}"


def way_on(session: SessionRecord) -> str:
    """The command that goes on with a session."""
    command = f"sion agent continue {session.id}"
    if session.status is Status.NEEDS_APPROVAL and session.waiting:
        return f"{command} --request {session.waiting.request} --approve (or --decline WHY)"
    return command + " --say TEXT" * (session.status in (Status.ASKS, Status.DONE))


def _shown(text: str) -> str:
    return printable(text[:RESULT_SHOWN_MAX]) + "…" * (len(text) > RESULT_SHOWN_MAX)
