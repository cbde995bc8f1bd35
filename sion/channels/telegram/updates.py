"""Reading a bot's one queue of updates."""

from contextlib import suppress

import msgspec
from msgspec import Raw, field

from sion.channels import ChannelError, Setting
from sion.channels.adapters import Inlet
from sion.channels.cursors import Cursor, cursor_of
from sion.channels.messages import Message
from sion.channels.telegram import shapes
from sion.channels.telegram.api import Api
from sion.channels.telegram.reading import message_of

UPDATES_MAX = 100
HELD_SECONDS = 50
KEPT_SECONDS = 24 * 3600
"""How long Telegram keeps an update."""
RECENT_SECONDS = 3600
"""A first connection passes over what is older."""


class _Cursor(Cursor):
    offset: int | None = None
    at_seconds: float = 0
    moved: dict[int, int] = field(default_factory=dict)


async def follow(
    api: Api, bot: shapes.User, inlet: Inlet, moved: dict[int, int], setting: Setting
) -> None:
    """`moved` gains the new ids of wanted groups that have become supergroups."""
    is_history = inlet.cursor is None
    cursor = cursor_of(inlet, _Cursor)
    moved |= cursor.moved
    cursor.moved, held_seconds = moved, 0
    while True:
        began = setting.clock()
        # An old offset has nothing left to confirm, and would drop ids that have started again.
        offset = cursor.offset if began - cursor.at_seconds <= KEPT_SECONDS else None
        updates = await _get_updates(api, offset, held_seconds)
        found, after = _decoded(updates)
        if after is not None:
            cursor.offset, cursor.at_seconds = after, setting.clock()
        messages = _messages(found, bot, inlet.chats, moved)
        is_last = len(updates) < UPDATES_MAX
        if is_history:
            messages = [each for each in messages if began - each.at_seconds < RECENT_SECONDS]
        await inlet.take(messages, bytes(cursor) if is_last or not is_history else None)
        if held_seconds and not updates and setting.clock() - began < 1:
            await setting.sleep(1)  # a server that holds no call is not asked without a pause
        if is_last:
            is_history, held_seconds = False, HELD_SECONDS
            inlet.caught_up()


async def _get_updates(api: Api, offset: int | None, held_seconds: int) -> list[Raw]:
    """Telegram forgets for good what lies before `offset`."""
    fields = {
        "offset": offset,
        "limit": UPDATES_MAX,
        "timeout": held_seconds,
        # Left out, it would be whatever another program last asked for.
        "allowed_updates": shapes.Update.__struct_fields__,
    }
    return await api.call("getUpdates", fields, list[Raw], held_seconds=held_seconds)


def _decoded(updates: list[Raw]) -> tuple[list[shapes.Message], int | None]:
    """Their messages, and the offset that confirms them."""
    found, after = [], None
    for update in updates:
        # One that cannot be read must not hold up those behind it.
        with suppress(ValueError, RecursionError):
            after = msgspec.json.decode(update, type=shapes.Numbered).update_id + 1
            if message := msgspec.json.decode(update, type=shapes.Update).content:
                found.append(message)
    if updates and after is None:
        raise ChannelError("Telegram's updates have no ids; check TELEGRAM_API_BASE")
    return found, after


def _messages(
    found: list[shapes.Message], bot: shapes.User, wanted: frozenset[str], moved: dict[int, int]
) -> list[Message]:
    """A group that has moved keeps its old id, unless the new one is wanted."""
    for each in found:  # both chats tell of a move, in either order
        old = each.migrate_from_chat_id or each.chat.id
        new = each.migrate_to_chat_id or each.chat.id
        if old != new and str(old) in wanted:
            moved[old] = new
    known = {new: old for old, new in moved.items() if str(new) not in wanted}
    messages = (message_of(each, known.get(each.chat.id, each.chat.id), bot) for each in found)
    return list(filter(None, messages))
