"""Whether a message speaks to the bot, and which of its words are quoted."""

from sion.channels.telegram.shapes import Entity, Message, User

_BLOCKS = ("blockquote", "expandable_blockquote", "pre")
_QUOTING = (*_BLOCKS, "code")


def is_addressed(message: Message, bot: User) -> bool:
    if message.chat.type == "private":
        return True
    return not message.forward_origin and (_replies_to(message, bot) or _mentions(message, bot))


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


def _replies_to(message: Message, bot: User) -> bool:
    earlier = message.answered
    return bool(earlier and earlier.sender and earlier.sender.id == bot.id)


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
