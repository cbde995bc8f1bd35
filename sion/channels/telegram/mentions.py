"""Whether a message speaks to the bot, and keeping the bot's own words from calling anyone."""

import re

from sion.channels.telegram.shapes import Entity, Message, User
from sion.channels.telegram.splitting import utf16_length

ENTITIES_MAX = 100
"""Telegram ignores a message's further ones."""

_BLOCKS = ("blockquote", "expandable_blockquote", "pre")
_QUOTING = (*_BLOCKS, "code")
_NAME = re.compile(r"(?<!\w)@\w+", re.ASCII)


def is_addressed(message: Message, bot: User) -> bool:
    if message.forward_origin:  # someone else's words
        return False
    return message.chat.type == "private" or _replies_to(message, bot) or _mentions(message, bot)


def with_quotes_marked(message: Message) -> str:
    """Its text, with quotes and blocks of code set off as Markdown's quotes."""
    units, entities = _units(message), message.entities or message.caption_entities
    parts: list[str] = []
    done = 0
    for start, length in sorted(
        (2 * e.offset, 2 * e.length) for e in entities if e.type in _BLOCKS
    ):
        if start + length > done:
            start, end = max(start, done), start + length
            quoted = "\n".join(f"> {line}" for line in _decoded(units[start:end]).splitlines())
            parts += _decoded(units[done:start]), quoted
            done = end
    if not parts:
        return message.text or message.caption
    return "\n\n".join(filter(None, map(str.strip, (*parts, _decoded(units[done:])))))


def muting_entities(text: str) -> list[Entity]:
    """Telegram makes a mention of every @name, even in plain text, unless it is marked as code."""
    spans = [name.span() for name in _NAME.finditer(text)]
    if len(spans) > ENTITIES_MAX:
        spans[ENTITIES_MAX - 1 :] = [(spans[ENTITIES_MAX - 1][0], spans[-1][1])]
    return [
        Entity("code", utf16_length(text[:start]), utf16_length(text[start:end]))
        for start, end in spans
    ]


def _replies_to(message: Message, bot: User) -> bool:
    # Whatever in a topic answers nothing comes as a reply to the topic's creation.
    if (earlier := message.reply_to_message) is None or earlier.forum_topic_created:
        return False
    return earlier.sender is not None and earlier.sender.id == bot.id


def _mentions(message: Message, bot: User) -> bool:
    units, entities = _units(message), message.entities or message.caption_entities
    quotes = [range(e.offset, e.offset + e.length) for e in entities if e.type in _QUOTING]

    def names_bot(entity: Entity) -> bool:
        if entity.user:
            return entity.user.id == bot.id
        span = units[2 * entity.offset : 2 * (entity.offset + entity.length)]
        name = _decoded(span).partition("@")[2]
        return entity.type in ("mention", "bot_command") and name.lower() == bot.username.lower()

    return any(names_bot(e) and not any(e.offset in quote for quote in quotes) for e in entities)


def _units(message: Message) -> bytes:
    return (message.text or message.caption).encode("utf-16-le")


def _decoded(units: bytes) -> str:
    return units.decode("utf-16-le", "replace")
