"""What a server returns, as text for the model."""

import json
from contextlib import suppress

from mcp_types import (
    AudioContent,
    BlobResourceContents,
    CallToolResult,
    EmbeddedResource,
    GetPromptResult,
    ImageContent,
    ReadResourceResult,
    ResourceLink,
    TextContent,
    TextResourceContents,
)

from sion.agent.messages import compact_json

RESULT_CHARACTERS_MAX = 60_000


def call_text(result: CallToolResult) -> str:
    parts = [block_text(block) for block in result.content]
    if (data := result.structured_content) is None:
        return "\n".join(parts)
    # The SDK's servers put what is no object under "result", and a list's items in a block each.
    inner = data["result"] if isinstance(data, dict) and list(data) == ["result"] else data
    if _say(parts, [inner]) or (isinstance(inner, list) and inner and _say(parts, inner)):
        return "\n".join(parts)
    return "\n".join([*(part for part in parts if not _say([part], [data])), compact_json(data)])


def resource_text(result: ReadResourceResult) -> str:
    return "\n".join(map(block_text, result.contents))


def prompt_text(result: GetPromptResult) -> str:
    messages = (f"{message.role}: {block_text(message.content)}" for message in result.messages)
    return "\n".join(filter(None, (result.description, *messages)))


def block_text(block: object) -> str:
    match block:
        case TextContent() | TextResourceContents():
            return block.text
        case ImageContent() | AudioContent():
            return _described(block.type, block.mime_type, block.data)
        case BlobResourceContents():
            return _described(f"resource {block.uri}", block.mime_type, block.blob)
        case EmbeddedResource(resource=TextResourceContents() as resource):
            return f"(resource {resource.uri})\n{resource.text}"
        case EmbeddedResource():
            return block_text(block.resource)
        case ResourceLink():
            return f"(link to resource {block.uri}: {block.description or block.name})"
    return "(content of another kind, not shown)"


def bounded(text: str) -> str:
    if (extra := len(text) - RESULT_CHARACTERS_MAX) > 0:
        return f"{text[:RESULT_CHARACTERS_MAX]}\n({extra:,} more characters were cut; ask for less)"
    return text if text.strip() else "(no content)"


def _described(what: str, mime_type: str | None, in_base64: str) -> str:
    size = len(in_base64.rstrip("=")) * 3 // 4
    return f"({what}, {mime_type or 'binary'}, {size:,} bytes, not shown)"


def _say(parts: list[str], values: list[object]) -> bool:
    """Whether each part only repeats its value."""
    if len(parts) != len(values):
        return False
    with suppress(ValueError, RecursionError):
        return all(
            part == value or compact_json(json.loads(part)) == compact_json(value)
            for part, value in zip(parts, values, strict=True)
        )
    return False
