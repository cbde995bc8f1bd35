"""The commands that choose a conversation's session, its title and its model."""

from collections.abc import Callable

from msgspec.structs import replace

from sion.chat.commands import Command
from sion.chat.exchange import NotAllowed, Refused
from sion.chat.reading import NO_SESSION, model_name
from sion.chat.seat import Seat, record_of
from sion.chat.store import Chat, Listed
from sion.text import clipped, printable

TITLE_LENGTH_MAX = 60
NAMES = ("new", "resume", "title", "model")

Arrangement = tuple[Callable[[Chat], Chat], str]
"""A change to store, and what to say once it is."""


def title_of(text: str) -> str:
    return printable(clipped(text.strip(), TITLE_LENGTH_MAX))


async def arrange(command: Command, seat: Seat) -> Arrangement:
    match command.name:
        case "new":
            return _leaving_for(seat, None), "A new session begins."
        case "resume":
            return await _resume(seat, command.rest)
        case "title":
            return _title(seat, title_of(command.rest))
    return _model(seat, command.rest)


def _leaving_for(seat: Seat, session: str | None) -> Callable[[Chat], Chat]:
    heard = seat.record.heard if seat.record else 0
    return lambda chat: replace(chat, session=session, shown=None, heard=max(chat.heard, heard))


async def _resume(seat: Seat, named: str) -> Arrangement:
    wanted, sessions = named.casefold(), seat.chat.sessions
    found = [each for number, each in enumerate(sessions, 1) if wanted == str(number)] or [
        each
        for each in sessions
        if wanted == each.title.casefold() or (len(wanted) > 2 and each.session.startswith(wanted))
    ]
    if len(found) != 1 or not (
        record := await record_of(seat.runtime, seat.profile, found[0].session)
    ):
        raise Refused(
            f"{'several' if found[1:] else 'none'} of this conversation's sessions "
            f"{'go' if found[1:] else 'goes'} by that; give its number from {seat.prefix}sessions"
        )
    if seat.record and record.id == seat.record.id:
        raise Refused("that is this session")
    if not seat.speaker.may_decide and any(each.approved for each in record.decisions):
        raise NotAllowed("calls were approved in that session, so only an approver may resume it")
    if seat.runtime.store.is_held(record.id):
        raise Refused("that session is running elsewhere; try again once it has ended")
    said = f"Going on with session {record.id[:8]}: {found[0].title}"
    return _leaving_for(seat, record.id), said


def _title(seat: Seat, title: str) -> Arrangement:
    if seat.record is None:
        raise Refused(NO_SESSION)
    titled = Listed(seat.record.id, title)

    def change(chat: Chat) -> Chat:
        listed = chat.within(titled.session, title).sessions
        sessions = (titled if each.session == titled.session else each for each in listed)
        return replace(chat, sessions=tuple(sessions))

    return change, f"This session's title is now: {title}"


def _model(seat: Seat, named: str) -> Arrangement:
    may_decide = seat.speaker.may_decide
    if not (may_decide or seat.chat.guests_may_choose):
        raise NotAllowed("an approver chose the model here, so only an approver may change it")
    for number, spec in enumerate(seat.profile.settings.models, 1):
        name = model_name(spec).casefold()
        if named.casefold() in (str(number), name, name.partition(":")[2]):
            break
    else:
        raise Refused(f"the profile has no such model; {seat.prefix}model lists those that it has")
    return (
        lambda chat: replace(chat, model=spec, guests_may_choose=not may_decide),
        f"This conversation now uses {model_name(spec)}.",
    )
