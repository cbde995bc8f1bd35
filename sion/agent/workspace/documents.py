"""A text file as a person saved it, which is written back the same way."""

import codecs
import re
from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import Self

from sion.errors import SionError

# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
    b"": "utf-8",
}
_SAMPLE_BYTES = 8192
_UNDECODED = re.compile("[\udc80-\udcff]")


class NotText(SionError):
    pass


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n")


@dataclass(frozen=True)
class Document:
    text: str = ""
    """With its own line endings. Bytes that are no UTF-8 are kept, as lone surrogates."""
    mark: bytes = b""

    @staticmethod
    def check(content: bytes) -> bytes:
        """Returns its byte order mark, or raises NotText."""
        mark = next(mark for mark in _MARKS if content.startswith(mark))
        if _MARKS[mark] == "utf-8" and b"\0" in content[:_SAMPLE_BYTES]:
            raise NotText("it is a binary file, and this tool is for text")
        return mark

    @classmethod
    def decode(cls, content: bytes) -> Self:
        mark = cls.check(content)
        try:
            return cls(content[len(mark) :].decode(_MARKS[mark], "surrogateescape"), mark)
        except UnicodeError:
            raise NotText(f"it is not the {_MARKS[mark]} that its first bytes announce") from None

    def encode(self) -> bytes:
        try:
            return self.mark + self.text.encode(_MARKS[self.mark], "surrogateescape")
        except UnicodeError:
            raise NotText("the text is not valid Unicode; leave out its lone surrogates") from None

    @property
    def shown(self) -> str:
        return _UNDECODED.sub("\ufffd", unix_lines(self.text))

    @property
    def newline(self) -> str:
        """The ending that most of its lines have."""
        return "\r\n" if 2 * self.text.count("\r\n") > self.text.count("\n") else "\n"

    def rewritten(self, text: str) -> Self:
        text = text.removeprefix("\ufeff") if self.mark else text
        return replace(self, text=self._in_style(text) if self.newline != "\n" else text)

    def count(self, old: str) -> int:
        return unix_lines(self.text).count(unix_lines(old))

    def replaced(self, old: str, new: str) -> Self:
        """Every `old` becomes `new`, whatever ends the lines. The rest keeps its bytes."""
        old, new, plain = unix_lines(old), self._in_style(new), unix_lines(self.text)
        pairs = re.finditer("\r\n", self.text)
        dropped = [pair.start() - before for before, pair in enumerate(pairs)]

        def place(position: int) -> int:
            return position + bisect_left(dropped, position)

        kept, done = [], 0
        while (start := plain.find(old, done)) >= 0:
            kept.append(self.text[place(done) : place(start)])
            done = start + len(old)
        return replace(self, text=new.join([*kept, self.text[place(done) :]]))

    def _in_style(self, text: str) -> str:
        return unix_lines(text).replace("\n", self.newline)
