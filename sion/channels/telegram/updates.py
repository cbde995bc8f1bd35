"""A bot's one queue of updates, and the place in it."""

from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from sion.channels.telegram.api import Api, TelegramError
from sion.channels.telegram.shapes import Message, Numbered, Update, User

UPDATES_MAX = 100
KEPT_SECONDS = 24 * 3600
"""How long Telegram keeps an update."""


class Place(Struct, frozen=True):
    bot: int = 0
    offset: int | None = None
    at_seconds: float = 0

    def offset_for(self, bot: User, now_seconds: float) -> int | None:
        """An old one has nothing left to confirm, and would drop ids that have started again."""
        is_good = self.bot == bot.id and now_seconds - self.at_seconds <= KEPT_SECONDS
        return self.offset if is_good else None


class Batch(NamedTuple):
    messages: list[Message]
    offset: int | None
    """What confirms it, unless it is empty."""
    is_last: bool


async def get_updates(api: Api, offset: int | None, wait_seconds: int) -> Batch:
    """Telegram forgets for good what lies before `offset`."""
    fields = {
        "offset": offset,
        "limit": UPDATES_MAX,
        "timeout": wait_seconds,
        # Left out, it would be whatever another program last asked for.
        "allowed_updates": Update.__struct_fields__,
    }
    updates = await api.call("getUpdates", fields, list[Raw], held_seconds=wait_seconds)
    messages, after = [], None
    for update in updates:
        # One that cannot be read must not hold up those behind it.
        with suppress(ValueError, RecursionError):
            after = msgspec.json.decode(update, type=Numbered).update_id + 1
            if message := msgspec.json.decode(update, type=Update).content:
                messages.append(message)
    if updates and after is None:
        raise TelegramError("Telegram's updates have no ids; check TELEGRAM_API_BASE")
    return Batch(messages, after, len(updates) < UPDATES_MAX)
