"""From a message's parts to a turn's words, and from shared files to artifacts. It blocks."""

import base64
import mimetypes
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from sion.chat import exchange, hearing
from sion.chat.commands import command_of
from sion.chat.exchange import NotAllowed, Speaker, Upload, Words
from sion.chat.files import FILES_MAX
from sion.server.a2a.errors import Code, RpcError
from sion.server.a2a.model import Artifact, Message, Part
from sion.text import printable

DATA_DEPTH_MAX = 32
ARTIFACT_BYTES_MAX = 8 << 20

# As context it taints the session, so that a stranger cannot have it send or spend unasked.
_SOURCE = "This message is from another agent, over A2A."
SHOW = "/show"
_WORDLESS = "See what came with this message."


def words_of(message: Message, speaker: Speaker) -> Words:
    """All of a profile's tokens read its tasks, so even an approver speaks as in a group."""
    if message.role != "ROLE_USER":
        raise _invalid("a message to an agent has the role of the user")
    text = "\n\n".join(part.text for part in message.parts if part.text).strip()
    others = list(_besides_text(message.parts))
    uploads = tuple(_upload(part) for part in message.parts if part.raw is not None)
    context = "\n".join([_SOURCE, *others])
    if not (text or others or uploads):
        raise _invalid("the message is empty; give it some text")
    if len(uploads) > FILES_MAX:
        raise _invalid(f"a message has at most {FILES_MAX} files")
    if len(context) > hearing.CONTEXT_LENGTH_MAX:
        raise _invalid(f"data is at most {hearing.CONTEXT_LENGTH_MAX} characters; send a file")
    if text == SHOW and speaker.may_decide:
        return Words(speaker, SHOW)
    words = Words(speaker, text or _WORDLESS, context, uploads, is_in_group=True, is_literal=True)
    try:
        hearing.check([words])
    except exchange.Refused as refused:
        raise _invalid(str(refused)) from None
    return words


def as_decision(words: Words, request: str) -> Words:
    """For a task that needs approval, which nothing but a decision on that very call moves.

    `request` is empty while a confidential session's is not yet shown.
    """
    command = command_of(words.text)
    if not words.speaker.may_decide:
        raise NotAllowed(
            "this task waits for approval, which this token cannot give; one made with "
            "`sion agent profile token add PROFILE --approve` can"
        )
    if words.text == SHOW:
        return words
    if not request:
        raise _invalid(f"this task waits for approval of a confidential call; send `{SHOW}` first")
    if command and command.name == "approve" and command.rest.lower() in ("", request):
        return Words(words.speaker, f"/approve {request}", is_in_group=True)
    if command and command.name == "decline":
        why = command.rest.removeprefix(request)
        return Words(words.speaker, f"/decline {request} {why}", is_in_group=True)
    raise _invalid(f"this task waits for approval; send `/approve {request}` or `/decline WHY`")


def without_files(message: Message) -> Message:
    """For the history, which goes out with every answer."""
    parts = (
        part if part.raw is None else Part(f"(the file {_name_of(part)})") for part in message.parts
    )
    return replace(message, parts=tuple(parts))


def artifacts_of(files: Sequence[Path]) -> Iterator[Artifact]:
    room_bytes = ARTIFACT_BYTES_MAX
    for path in files:
        try:
            with path.open("rb") as file:
                content = file.read(room_bytes + 1)
        except OSError as error:
            part = Part(f"This file cannot be read: {error.strerror}.")
        else:
            if len(content) > room_bytes:
                part = Part(f"This file is left out: an answer holds {ARTIFACT_BYTES_MAX} bytes.")
            else:
                room_bytes -= len(content)
                kind = mimetypes.guess_type(path.name)[0] or "application/octet-stream"
                raw = base64.b64encode(content).decode()
                part = Part(raw=raw, filename=path.name, media_type=kind)
        yield Artifact(secrets.token_hex(8), path.name, (part,))


def _besides_text(parts: Sequence[Part]) -> Iterator[str]:
    for part in parts:
        if part.url is not None:
            yield f"It links to a file, which was not fetched: {printable(part.url)}"
        elif part.data is not UNSET:
            _check_depth(part.data)
            yield f"Its data: {msgspec.json.encode(part.data).decode()}"


def _check_depth(data: object) -> None:
    level = [data]
    for _ in range(DATA_DEPTH_MAX + 1):
        nested = [each for each in level if isinstance(each, dict | list)]
        if not nested:
            return
        level = [x for each in nested for x in (each.values() if isinstance(each, dict) else each)]
    raise _invalid(f"data is nested at most {DATA_DEPTH_MAX} deep")


def _upload(part: Part) -> Upload:
    """Protocol Buffers' JSON allows either alphabet, with or without padding."""
    digits = "".join((part.raw or "").split()).rstrip("=")
    try:
        content = base64.b64decode(digits + "=" * (-len(digits) % 4), b"-_", validate=True)
    except ValueError:
        raise _invalid(f"the file {_name_of(part)!r} is not in base64") from None
    return Upload(_name_of(part), content)


def _name_of(part: Part) -> str:
    return part.filename or f"file{mimetypes.guess_extension(part.media_type or '') or ''}"


def _invalid(message: str) -> RpcError:
    return RpcError(Code.INVALID_PARAMS, message)
