"""A stranger's response, read within bounds and turned into text."""

import asyncio
import codecs
import os
import re
import zlib
from contextlib import suppress

import aiohttp

import sion
from sion.errors import SionError
from sion.text import printable

SECONDS_MAX = 60
SILENCE_SECONDS_MAX = 30

HEADERS = {"User-Agent": f"sion/{sion.__version__}", "Accept-Encoding": "gzip"}
EXCHANGE_ERRORS = (aiohttp.ClientError, OSError, ValueError)

_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_DECLARATION = re.compile(rb"<(?:meta[^<>]+charset|\?xml[^<>]+encoding)[\s=\"']+([\w-]+)", re.I)
# Python has codecs that are no charsets, and some of those take quadratic time.
_CHARSET = re.compile(r"utf-(8|16|32).*|cp\d+|iso(8859|2022).*|(koi8|euc|gb|big5|mac|tis).*")
# Pages that name one of these are written in its superset.
_SUPERSETS = {
    "iso8859-1": "cp1252",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
}
# Controls, and characters that reorder text or spell words that only a model sees.
_UNSEEN = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\U000e0000-\U000e007f]"
)


class BadBody(SionError):
    """The message may quote the other side."""


def timeout() -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(SECONDS_MAX, SILENCE_SECONDS_MAX, SILENCE_SECONDS_MAX)


async def read_body(response: aiohttp.ClientResponse, bytes_max: int) -> tuple[bytes, bool]:
    """At most so many bytes, before and after unpacking, and whether they are all there is."""
    encoding = response.headers.get("Content-Encoding", "").strip().lower()
    if encoding not in ("", "identity", "gzip", "x-gzip", "deflate"):
        raise BadBody(f"it is packed as {quoted(encoding)}, which was not asked for")
    try:
        body, whole = (await response.content.readexactly(bytes_max + 1))[:-1], False
    except asyncio.IncompleteReadError as ended:
        body, whole = ended.partial, True
    if body and encoding not in ("", "identity"):
        return await asyncio.to_thread(_unpack, body, bytes_max)
    return body, whole


def _unpack(packed: bytes, bytes_max: int) -> tuple[bytes, bool]:
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)
    with suppress(zlib.error):
        body = unpacker.decompress(packed, bytes_max + 1)
        if len(body) > bytes_max or len(packed) == bytes_max:
            return body[:bytes_max], False
        if unpacker.eof and not unpacker.unused_data.strip(b"\0\r\n"):
            return body, True
    raise BadBody("its compressed data is damaged; try again later")


def decode(body: bytes, charset: str | None, *, markup: bool, whole: bool) -> str:
    """By its byte order mark, else its header, else its own word, else by trying."""
    marked = next((name for mark, name in _MARKS.items() if body.startswith(mark)), None)
    codec = marked or _codec(charset)
    if not codec and markup and (declared := _DECLARATION.search(body[:4096])):
        # What could be read as ASCII is not in UTF-16, whatever it says.
        codec = _codec(re.sub(r"(?i)utf-?(16|32).*", "utf-8", declared[1].decode()))
    if codec:
        return body.decode(codec, "replace")
    try:
        # A body that was cut may end within a character.
        return codecs.getincrementaldecoder("utf-8")().decode(body, final=whole)
    except UnicodeError:
        return body.decode("cp1252", "replace")


def _codec(label: str | None) -> str | None:
    try:
        name = codecs.lookup((label or "").lower().replace("windows-", "cp")).name
    except (LookupError, ValueError):
        return None
    name = _SUPERSETS.get(name, name)
    return name if _CHARSET.fullmatch(name) else None


def visible(text: str) -> str:
    return _UNSEEN.sub("", text.replace("\r\n", "\n").replace("\r", "\n"))


def quoted(words: str, characters_max: int = 200) -> str:
    """A stranger's words as one short line."""
    line = " ".join(words[: 4 * characters_max].split())
    return printable(line if len(line) <= characters_max else f"{line[:characters_max]}…")


def unreachable(error: Exception) -> str | None:
    """Why no answer came, if that can be said without quoting the other side."""
    if isinstance(error, TimeoutError):
        return f"it was silent for {SILENCE_SECONDS_MAX} s or took over {SECONDS_MAX} s"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its name does not resolve"
    if isinstance(error, aiohttp.ClientSSLError):
        return None
    if isinstance(error, aiohttp.ClientConnectorError):
        return "it takes no connection" + (f" ({os.strerror(error.errno)})" if error.errno else "")
    return None


def broken(error: Exception) -> str:
    """What was wrong with an answer. It may quote the other side."""
    if isinstance(error, SionError):
        return str(error)
    if isinstance(error, aiohttp.ClientSSLError):
        return f"no trusted connection can be made to it: {quoted(str(error))}"
    return f"its answer is broken or cut short: {quoted(str(error))}"
