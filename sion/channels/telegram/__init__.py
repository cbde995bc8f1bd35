"""Telegram's chats as watches, through its Bot API."""

import re

from sion.channels import ChannelError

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
