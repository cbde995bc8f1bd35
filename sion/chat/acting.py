"""The commands that act on the session itself, which the caller holds."""

import re

from sion.agent import Approve, Conversation, Decline, Status
from sion.agent.answers import NO_REASON, Answer, GoOn, Retry
from sion.agent.approval import allowance_for
from sion.agent.messages import Reply
from sion.agent.record import SessionRecord, Waiting
from sion.agent.sessions import Session
from sion.agent.undoing import latest_exchange
from sion.chat.commands import Command
from sion.chat.exchange import NotAllowed, Refused, Speaker
from sion.client.sentences.phrases import counted
from sion.errors import SionError
from sion.text import clipped

DECISIONS = ("approve", "decline")
RUNNING = (*DECISIONS, "continue", "retry")

_ID = "[0-9a-f]{8}"
_APPROVAL = re.compile(
    rf"(?P<first>{_ID})?\s*(?:(?P<always>always)(?:\s+(?!{_ID}$)(?P<rule>.+?))??)?"
    rf"(?:\s+(?P<last>{_ID}))?",
    re.DOTALL | re.IGNORECASE,
)
_APPROVAL_LENGTH_MAX = 2000
_NOTHING_TO = {
    "continue": "there is nothing to go on with; write a message",
    "retry": "there is no message to answer again",
    "undo": "there is no message to take back",
    "compact": "there is too little to sum up",
} | dict.fromkeys(DECISIONS, "no call waits for approval")


def nothing_for(command: Command) -> Refused:
    return Refused(_NOTHING_TO[command.name])


def check_may_give(command: Command, speaker: Speaker) -> None:
    if command.name in DECISIONS and not speaker.may_decide:
        raise NotAllowed("you may not decide on a call; only an approver may")


async def act(
    command: Command, held: Conversation, speaker: Speaker, heard: int | None = None
) -> Answer | list[str]:
    """What to run the session with, or else what was done, in plain lines.

    A decision names its request only if the person did.
    """
    check_may_give(command, speaker)
    if not held.session.messages:
        raise nothing_for(command)
    match command.name:
        case "approve":
            return _approval(command, held, speaker, heard)
        case "decline":
            return _decline(command, held.record, speaker, heard)
        case "continue":
            return _going_on(command, held.session, speaker, heard)
        case "compact":
            before, after = await held.compact()
            if after == before:
                raise nothing_for(command)
            return [f"Summed up: the model now reads {after} bytes of messages, not {before}."]
    _check_may_take_back(command, held.session, speaker)
    return (
        Retry(heard, not speaker.may_decide)
        if command.name == "retry"
        else await _undo(held, heard)
    )


def _request(command: Command, record: SessionRecord) -> Waiting:
    if record.status is not Status.NEEDS_APPROVAL or record.waiting is None:
        raise nothing_for(command)
    return record.waiting


def _approval(command: Command, held: Conversation, speaker: Speaker, heard: int | None) -> Approve:
    waiting = _request(command, held.record)
    if len(command.rest) > _APPROVAL_LENGTH_MAX or not (found := _APPROVAL.fullmatch(command.rest)):
        raise Refused("nothing was approved; add only the request's id, or `always` and a rule")
    for named in filter(None, (found["first"], found["last"])):
        _check_named(waiting, named)
    always = (found["rule"] or "") if found["always"] else None
    if always is not None:
        try:
            allowance_for(waiting, held.toolset.tools.get(waiting.call.tool), always)
        except SionError as error:
            raise Refused(str(error).replace("--always", "always")) from None
    request = waiting.request if found["first"] or found["last"] else None
    return Approve(speaker.by, request, always, heard=heard)


def _decline(
    command: Command, record: SessionRecord, speaker: Speaker, heard: int | None
) -> Decline:
    waiting, request, why = _request(command, record), None, command.rest
    if found := re.fullmatch(rf"({_ID})(?:\s+(.*))?", why, re.DOTALL | re.IGNORECASE):
        _check_named(waiting, found[1])
        request, why = waiting.request, found[2]
    return Decline(speaker.by, why or NO_REASON, request, heard, speaker.identities)


def _check_named(waiting: Waiting, named: str) -> None:
    if named.lower() != waiting.request:
        raise Refused(f"the request that waits is another, not {named!r}, and nothing was decided")


def _going_on(command: Command, session: Session, speaker: Speaker, heard: int | None) -> GoOn:
    record = session.record
    if record.status is Status.DONE:
        raise nothing_for(command)
    approved = any(each.approved and each.turn == session.turn for each in record.decisions)
    if approved and session.unanswered and not speaker.may_decide:
        raise NotAllowed(
            "an approved call was stopped before it ran, so only an approver may go on"
        )
    return GoOn(heard, not speaker.may_decide)


def _check_may_take_back(command: Command, session: Session, speaker: Speaker) -> None:
    if (latest := latest_exchange(session)) is None:
        raise nothing_for(command)
    start, message = latest
    turns_before = sum(isinstance(each, Reply) for each in session.messages[:start])
    is_decided = any(each.turn > turns_before for each in session.record.decisions)
    if not speaker.may_decide and (is_decided or not message.by_guest):
        raise NotAllowed("an approver spoke in that exchange, so only an approver may take it back")


async def _undo(held: Conversation, heard: int | None) -> list[str]:
    undone = await held.undo(heard)
    lines = [f"Taken back: {clipped(undone.message.text, 120)}"]
    if effects := undone.effects:
        tools = ", ".join(dict.fromkeys(call.tool for call in effects))
        lines.append(f"Not reversed: {counted(len(effects), 'call')} of {tools}.")
    return lines
