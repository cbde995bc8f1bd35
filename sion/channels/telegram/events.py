"""A message as an event on a watch."""

from sion.channels import Author, Event
from sion.channels.telegram import NAME
from sion.channels.telegram.mentions import is_addressed, with_quotes_marked
from sion.channels.telegram.shapes import Message, User


def event_of(message: Message, watch: str, bot: User) -> Event | None:
    """None for the bot's own, for one without words, and for the Start button of a direct chat."""
    text, author = with_quotes_marked(message), author_of(message)
    is_direct = message.chat.type == "private"
    if not (text and author) or str(bot.id) in author.handles or (is_direct and text == "/start"):
        return None
    addressed = is_addressed(message, bot)
    return Event(
        # Outside supergroups, each bot has its own numbers for a chat's messages.
        id=f"{NAME}:{message.chat.id}#{message.message_id}@{bot.id}",
        watch=watch,
        thread=f"{watch}/{message.topic}" if message.topic else watch,
        author=author,
        text=f"Forwarded from elsewhere:\n{text}" if message.forward_origin else text,
        addressed=addressed,
        at_seconds=message.edit_date or message.date,
        is_aside=not (addressed or is_direct or message.topic),
        is_message=not (message.forward_origin or message.sender_chat or message.via_bot),
    )


def author_of(message: Message) -> Author | None:
    # Beside a `sender_chat`, the sender is a placeholder that many share.
    if chat := message.sender_chat:
        return Author(chat.title or str(chat.id), _handles(chat.id, chat.username))
    if user := message.sender:
        name = user.username or f"{user.first_name} {user.last_name}".strip()
        return Author(name, _handles(user.id, user.username), user.is_bot)
    return None


def _handles(number: int, username: str) -> tuple[str, ...]:
    return (str(number), username.lower()) if username else (str(number),)
