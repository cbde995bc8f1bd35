"""What a run reports as it goes, and how a transcript shows it."""

from collections.abc import Callable
from dataclasses import dataclass

from sion.agent.messages import Call, CallResult
from sion.agent.sessions import SessionRecord
from sion.agent.text import printable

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
    request: str


@dataclass(frozen=True)
class Ended:
    session: SessionRecord


Event = Started | Said | Called | Answered | Asked | Ended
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
            cut = "…" * (len(result.text) > RESULT_SHOWN_MAX)
            return f"  {mark} {printable(result.text[:RESULT_SHOWN_MAX])}{cut}"
        case Asked(session, request):
            command = f"sion agent continue {session.id} --request {request}"
            return f"  ? waits for a person: {command} --approve (or --decline WHY)"
        case Ended(session):
            return f"session {session.id}: {session.status}"
