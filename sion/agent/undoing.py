"""Taking back a session's latest exchange. The transcript, the journal and the marks all stay."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sion.agent.approval import held_from_guests
from sion.agent.calls import Calls, Outcome
from sion.agent.messages import Call, CallResult, Note, PersonMessage, Reply
from sion.agent.notes import note
from sion.agent.policy import Effect
from sion.agent.record import Compaction
from sion.agent.sessions import Session, SessionError
from sion.text import clipped

CALLS_NAMED_MAX = 40
CALL_LENGTH_MAX = 200

_RAN_BEFORE = "it has run in an exchange that was taken back, and that effect stands"


@dataclass(frozen=True)
class Undoing:
    """What is to be stored, in one write."""

    message: PersonMessage
    effects: Sequence[Call]
    """The calls that had an effect, or may have."""
    answered: Sequence[tuple[Call, Outcome]]
    notes: Sequence[Note]
    changes: dict[str, Any]


def latest_exchange(session: Session) -> tuple[int, PersonMessage] | None:
    """Where it starts, and the message that began it."""
    for place in reversed(range(len(session.messages))):
        message = session.messages[place]
        if isinstance(message, PersonMessage) and not session.is_undone(place):
            return place, message
    return None


async def undoing(calls: Calls) -> Undoing:
    session, record, tools = calls.session, calls.session.record, calls.toolset.tools
    if (latest := latest_exchange(session)) is None:
        raise SessionError(f"session {record.id} has no message to take back")
    start, message = latest
    answered = await calls.passed_over(session.unanswered, "its exchange was taken back")
    ran = [*_ran_since(session, start), *(c for c, (status, _) in answered if status != "not run")]
    effects = [c for c in ran if c.tool not in tools or tools[c.tool].effect is not Effect.READ]
    # The journal replays an identical call, but the model may now word it differently.
    leaving = (c.tool for c in effects if c.tool not in tools or tools[c.tool].effect.leaves)
    end = len(session.messages) + len(answered)
    changes: dict[str, Any] = {
        "undone": (*(each for each in record.undone if each[0] < start), (start, end)),
        "held_tools": record.held_tools
        | held_from_guests(session)
        | dict.fromkeys(leaving, _RAN_BEFORE),
    }
    if start < record.compaction.kept_from:
        changes["compaction"] = Compaction()
    return Undoing(message, effects, answered, [_reminder(effects)] if effects else [], changes)


def _ran_since(session: Session, start: int) -> list[Call]:
    """Also in what was taken back before, since the note on that goes with this exchange."""
    ran, asked = [], {}
    for message in session.messages[start:]:
        if isinstance(message, Reply):
            asked = {call.id: call.direct for call in message.calls}
        elif isinstance(message, CallResult) and message.status in ("ok", "unknown"):
            ran.append(asked[message.call_id])
    return ran


def _reminder(effects: Sequence[Call]) -> Note:
    told = note("the person took back an exchange. These calls of it were made, and stand")
    lines = (clipped(call.text, CALL_LENGTH_MAX) for call in effects[-CALLS_NAMED_MAX:])
    return Note("\n- ".join((told, *lines)))
