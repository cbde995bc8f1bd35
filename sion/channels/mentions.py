"""Whether Markdown speaks to someone, and does not just show or quote their name."""

import re
from collections.abc import Iterator
from functools import lru_cache

_MARKUP = "`~<>\r\n"
"""A text that is not indented and has none of these is all prose."""
_LIST_MARKS = re.compile(r"[ \t]*(?:(?:[-+*]|\d{1,9}[.)])[ \t]+)*")
_FENCE = re.compile(r"`{3,}+(?!.*`)|~{3,}")
_TICKS = re.compile(r"(`+)")
_HIDDEN = re.compile(
    r"<!--.*?(?:-->|\Z)|<(pre|code|blockquote)\b.*?(?:</\1>|\Z)", re.DOTALL | re.IGNORECASE
)


def mentions(text: str, login: str) -> bool:
    if "@" not in text or f"@{login.removesuffix('[bot]')}" not in text.lower():
        return False
    return _mention_of(login).search(prose(text)) is not None


def prose(text: str) -> str:
    """Without its code, quotes and hidden comments."""
    if not text[:1].isspace() and not any(mark in text for mark in _MARKUP):
        return text
    return _HIDDEN.sub(" ", "\n".join(map(_without_code, _paragraphs(text))))


def unquoted(text: str) -> str:
    """Without its quotes, blocks of code and hidden comments."""
    return _HIDDEN.sub(" ", "\n".join(filter(None, _paragraphs(text)))).strip()


@lru_cache(16)
def _mention_of(login: str) -> re.Pattern[str]:
    name = login.removesuffix("[bot]")
    suffix = r"|\[bot\]" if name == login else ""
    return re.compile(rf"(?<![\w/@])@{re.escape(name)}(?![\w-]|/\w{suffix})", re.IGNORECASE)


def _paragraphs(text: str) -> Iterator[str]:
    """Outside blocks of code and quotes. A quote lasts until an empty line."""
    lines: list[str] = []
    fence, is_quoted = "", False
    for line in re.split(r"\r\n?|\n", text):
        content = _LIST_MARKS.sub("", line, count=1)
        if fence:
            if line.strip().startswith(fence) and not line.strip().strip(fence[0]):
                fence = ""
        elif (opened := _FENCE.match(content)) or not content or content.startswith(">"):
            yield "\n".join(lines)
            lines, fence, is_quoted = [], opened[0] if opened else "", content.startswith(">")
        elif not is_quoted and (lines or not line.startswith(("    ", "\t"))):
            lines.append(line)
    yield "\n".join(lines)


def _without_code(paragraph: str) -> str:
    """A run of backticks opens code only if one of the same length follows."""
    parts = _TICKS.split(paragraph)
    last = {part: index for index, part in enumerate(parts) if index % 2}
    kept, opened = [], ""
    for index, part in enumerate(parts):
        if opened:
            opened = "" if part == opened else opened
        elif last.get(part, 0) > index:
            opened = part
        else:
            kept.append(part)
    return " ".join(kept)
