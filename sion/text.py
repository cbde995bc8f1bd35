"""Text from people, models and strangers: read from files, checked, and made safe to print."""

import codecs
import json
import re
import time
import unicodedata
from pathlib import Path

from sion.errors import SionError

TEXT_BYTES_MAX = 1 << 20

# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_ENCODINGS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)
# Control characters, and the invisible ones that reorder or hide the text around them.
_UNPRINTABLE_CATEGORIES = ("Cc", "Cf", "Co", "Cs", "Zl", "Zp")
_JOINERS = "\u200c\u200d"  # emoji and some scripts need these


def printable(text: str) -> str:
    """One line, in which whatever could steer a terminal is shown as its JSON escape."""
    return text if text.isprintable() else "".join(map(_escaped, text))


def _escaped(character: str) -> str:
    if character in _JOINERS or unicodedata.category(character) not in _UNPRINTABLE_CATEGORIES:
        return character
    return json.dumps(character)[1:-1]


def clipped(text: str, length_max: int) -> str:
    """The start of a text, on one line."""
    return " ".join(text[:length_max].split()) + "…" * (len(text) > length_max)


def utc_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(seconds))


def read_text(path: Path, what: str, bytes_max: int = TEXT_BYTES_MAX) -> str:
    """A file as editors save it: UTF-8, or UTF-16 or -32 with a mark, and any line ending."""
    try:
        with path.open("rb") as file:
            content = file.read(bytes_max + 1)
    except OSError as error:
        raise SionError(f"cannot read {what} {path}: {error.strerror}; check the path") from None
    if len(content) > bytes_max:
        raise SionError(f"{what} {path} is too large; the most is {bytes_max} bytes")
    return decoded_text(content, f"{what} {path}")


def decoded_text(content: bytes, what: str) -> str:
    encoding = next((name for marks, name in _ENCODINGS if content.startswith(marks)), "utf-8-sig")
    not_text = SionError(f"{what} is not text in a known encoding; save it as UTF-8")
    try:
        text = content.decode(encoding)
    except UnicodeError:
        raise not_text from None
    if "\0" in text:
        raise not_text
    return re.sub(r"\r\n?", "\n", text)


def checked_text(text: str, what: str) -> str:
    """What a person typed, without the space around it."""
    try:
        size = len(text.encode())
    except UnicodeError:
        raise SionError(f"{what} is not valid Unicode; write it in UTF-8") from None
    if size > TEXT_BYTES_MAX:
        raise SionError(f"{what} is {size} bytes; shorten it to {TEXT_BYTES_MAX}")
    if not text.strip():
        raise SionError(f"{what} is empty; put it in words")
    return text.strip()
