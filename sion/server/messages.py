"""A message to a profile and its answer as JSON, whichever way they travel."""

import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from msgspec import Meta, Struct, field

from sion.agent.events import Called, Event, Noticed
from sion.agent.record import Status, Waiting
from sion.chat.exchange import Follower, Outcome, Speaker, Upload, Words
from sion.chat.files import FILES_MAX
from sion.chat.hearing import WORDS_BYTES_MAX
from sion.server.refusals import Refused
from sion.server.requests import decoded

MESSAGE_BYTES_MAX = 8 << 20
CONVERSATION_CHARACTERS_MAX = 200
FILE_NAME_CHARACTERS_MAX = 255
EVENTS = (
    "With `stream`: session {conversation, session}, delta {text}, tool {tool, input} and "
    "notice {text}, and last done with the answer, or error {error, status}."
)

Emit = Callable[[object, str], None]
"""Takes an event's data and its name."""


class SentFile(Struct, forbid_unknown_fields=True):
    name: Annotated[str, Meta(min_length=1, max_length=FILE_NAME_CHARACTERS_MAX)]
    content: bytes


class MessageBody(Struct, forbid_unknown_fields=True):
    """Without a `conversation` it begins one. `context` is others' text, and taints the session."""

    text: str = ""
    conversation: Annotated[str, Meta(max_length=CONVERSATION_CHARACTERS_MAX)] = field(
        default_factory=lambda: secrets.token_hex(8)
    )
    stream: bool = False
    context: str = ""
    files: Annotated[tuple[SentFile, ...], Meta(max_length=FILES_MAX)] = ()

    def words(self, speaker: Speaker) -> Words:
        uploads = tuple(Upload(each.name, each.content) for each in self.files)
        return Words(speaker, self.text.strip(), self.context, uploads)


class SharedFile(Struct, omit_defaults=True):
    """It has a `url`, which takes the same token, or else its `content`."""

    name: str
    size: int
    url: str | None = None
    content: bytes | None = None


class WaitingView(Struct):
    request: str
    tool: str
    input: dict[str, Any]
    why: str

    @classmethod
    def of(cls, waiting: Waiting | None) -> "WaitingView | None":
        if waiting is None:
            return None
        return cls(waiting.request, waiting.call.tool, waiting.call.input, waiting.why)


class MessageAnswer(Struct):
    """`status` is null if nothing ran, and `session` if a command found none."""

    conversation: str
    session: str | None
    said: str
    lines: tuple[str, ...]
    files: list[SharedFile]
    status: Status | None
    waiting: WaitingView | None
    tokens_in: int
    tokens_out: int


def parse_message(body: bytes) -> MessageBody:
    message = decoded(body, MessageBody)
    message.conversation = message.conversation.strip()
    if not (message.conversation and message.conversation.isprintable()):
        raise Refused(400, "name the conversation in printable characters, or leave that field out")
    if not (message.text.strip() or message.files):
        raise Refused(400, 'the message is empty; send such as {"text": "Hello"}')
    check_size(message.text, message.context)
    return message


def check_size(*texts: str) -> None:
    if sum(len(each.encode()) for each in texts) > WORDS_BYTES_MAX:
        raise Refused(413, f"a message has at most {WORDS_BYTES_MAX} bytes of text; send a file")


def follower_of(conversation: str, emit: Emit) -> Follower:
    """It gives all of a stream's events but the last, which is `done` or `error`."""

    def on_event(event: Event) -> None:
        match event:
            case Called(call):
                emit({"tool": call.tool, "input": call.input}, "tool")
            case Noticed(text):
                emit({"text": text}, "notice")

    return Follower(
        lambda session: emit({"conversation": conversation, "session": session}, "session"),
        lambda text: emit({"text": text}, "delta"),
        on_event,
    )


def error_event(refused: Refused) -> dict[str, object]:
    return {"error": str(refused), "status": refused.status}


def answer_of(conversation: str, outcome: Outcome, *, inline: bool = False) -> MessageAnswer:
    """With `inline` its files' contents are in it. It blocks."""
    return MessageAnswer(
        conversation,
        outcome.session,
        outcome.said,
        outcome.lines,
        [
            _inline(each) if inline else linked(outcome.session or "", each)
            for each in outcome.files
        ],
        outcome.status,
        WaitingView.of(outcome.waiting),
        outcome.tokens_in,
        outcome.tokens_out,
    )


def linked(session: str, path: Path) -> SharedFile:
    """It blocks."""
    url = f"/v1/sessions/{session}/files/{copy_name(path)}/{quote(path.name, safe='')}"
    return SharedFile(path.name, path.stat().st_size, url)


def copy_name(path: Path) -> str:
    """It tells apart a session's files of one name."""
    return path.parent.name.rpartition("-")[2]


def _inline(path: Path) -> SharedFile:
    content = path.read_bytes()
    return SharedFile(path.name, len(content), content=content)
