"""Telegram's chats as watches, through its Bot API."""

import re
from contextlib import AbstractAsyncContextManager

from sion.channels import Channel, ChannelError, Setting

NAME = "telegram"
WORDS_MAX = 100
WEIGHS_UNADDRESSED = False


def parse_watch(text: str) -> str:
    chat = text.strip().lower().removeprefix(f"{NAME}:").strip()
    # What was given is not repeated, since it may be the bot's token.
    if not (re.fullmatch("-?[0-9]{1,16}", chat) and int(chat)):
        raise ChannelError(
            "that names no Telegram chat; write its numeric id, as in telegram:-1001234 for a "
            "group, or a person's own id for their direct chat"
        )
    return f"{NAME}:{int(chat)}"


def chat_of(address: str) -> int:
    """Of a watch, `telegram:CHAT`, or of a topic's thread, `telegram:CHAT/TOPIC`."""
    return int(address.removeprefix(f"{NAME}:").partition("/")[0])


def topic_of(address: str) -> int | None:
    return int(address.partition("/")[2] or 0) or None


def open_channel(setting: Setting) -> AbstractAsyncContextManager[Channel]:
    from sion.channels.telegram.channel import open_telegram

    return open_telegram(setting)
