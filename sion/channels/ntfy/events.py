"""The lines of a subscription."""

import re

from msgspec import Struct

from sion.channels import Author
from sion.channels.messages import Address, Attachment, Message
from sion.channels.rest import well_formed

BOT_TAG = "robot"
"""The apps show it as an emoji."""


class _File(Struct, frozen=True):
    url: str
    name: str = ""
    type: str = ""
    size: int | None = None


class Event(Struct, frozen=True):
    id: str
    time: int
    event: str
    topic: str = ""
    message: str = ""
    title: str = ""
    tags: tuple[str, ...] = ()
    attachment: _File | None = None
    encoding: str = ""


def event_of(line: bytes) -> Event | None:
    return well_formed(line, Event)


def message_of(event: Event, own_tag: str) -> Message | None:
    if own_tag in event.tags or event.encoding:  # what is encoded is no text
        return None
    text, files = event.message, []
    if file := event.attachment:
        text = "" if text == f"You received a file: {file.name}" else text
        # The server keeps a file under its message's id. Any other URL is the sender's.
        if re.search(rf"/file/{re.escape(event.id)}(\.\w+)?\Z", file.url):
            files.append(Attachment(file.name, event.id, file.size, file.type))
        else:
            text = f"{text}\n\n{file.url}".strip()
    return Message(
        event.id,
        Address(event.topic),
        Author("someone", (), is_bot=BOT_TAG in event.tags),
        text,
        event.time,
        addressed=True,
        subject=event.title,
        attachments=tuple(files),
    )
