"""What members have said to an agent. Only these can earn it a reverie."""

from contextlib import suppress
from functools import partial

from sion.agent import Conversation
from sion.agent.answers import NO_REASON, Decline, Say, Typed
from sion.agent.together import read_together
from sion.memory.access import Memory, ReadOnly
from sion.memory.account import Member, load_account
from sion.memory.atoms import Atom, Origin
from sion.memory.contents import Contents

CORRECTION = "correction"
LENGTH_MAX = 4000


def keep(
    contents: Contents, member: Member, text: str, *, origin: Origin, message: str, place: str
) -> int:
    """Once for each `message`, which is its id. `place` is its thread, or else its session."""
    for number in contents.labelled(label := f"message {message}"):
        return number
    details = {"place": place}
    said = Atom(CORRECTION, member.name, "said", text[:LENGTH_MAX], origin, details=details)
    return contents.append(said, [label])


async def keep_typed(conversation: Conversation, memory: Memory, said: Say | Decline) -> None:
    """A member's own words are no outside content, whatever the session has read."""
    if not (typed := [each for each in _typed(said) if each.identities]):
        return
    account, session = await read_together(load_account), conversation.record
    for number, each in enumerate(typed):
        text = conversation.redact(each.text.strip())
        if text in ("", NO_REASON) or not (member := account.resolve(each.identities)):
            continue
        origin = Origin(member.title, memory.clock(), session.id, None, session.marks.confidential)
        message = f"{session.id}/{len(conversation.session.messages)}" + f".{number}" * bool(number)
        with suppress(ReadOnly):
            await memory.change(
                partial(
                    keep, member=member, text=text, origin=origin, message=message, place=session.id
                )
            )


def _typed(said: Say | Decline) -> tuple[Typed, ...]:
    if isinstance(said, Decline):
        return (Typed((said.by,) if said.identities is None else said.identities, said.why),)
    return (Typed((said.by,), said.text),) if said.by else said.typed
