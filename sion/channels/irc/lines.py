"""The protocol's lines."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from sion.text import clipped, printable

_LINE = re.compile(r"(?:@(\S*) +)?(?::([^ !@]*)(?:!([^ @]*))?(?:@([^ ]*))? +)?(\w+)(.*)", re.DOTALL)
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_STYLE = re.compile(
    r"\x03(\d\d?(,\d\d?)?)?|\x04([0-9a-fA-F]{6}(,[0-9a-fA-F]{6})?)?|[\x00-\x08\x0a-\x1f]", re.ASCII
)
_UPPER, _LOWER = "ABCDEFGHIJKLMNOPQRSTUVWXYZ[\\]^", "abcdefghijklmnopqrstuvwxyz{|}~"
_LETTERS_FOLDED = {"rfc1459": 30, "strict-rfc1459": 29, "rfc1459-strict": 29}


@dataclass(frozen=True)
class Line:
    tags: Mapping[str, str]
    nick: str
    """Or a server's name."""
    user: str
    host: str
    command: str
    parameters: tuple[str, ...]

    def __getitem__(self, index: int) -> str:
        """Empty for a parameter that is missing."""
        return "".join(self.parameters[index:][:1])

    @property
    def reason(self) -> str:
        """What a server gives for a refusal, fit to print."""
        return printable(clipped(self[-1], 200))


def parse(raw: bytes) -> Line | None:
    try:
        text = raw.decode()
    except UnicodeError:  # nothing declares an encoding, and older clients use this one
        text = raw.decode("cp1252", "replace")
    if not (found := _LINE.match(text.rstrip("\r\n"))):
        return None
    tags, nick, user, host, command, rest = found.groups("")
    pairs = (each.partition("=") for each in tags.split(";") if each)
    middle, colon, last = rest.partition(" :")
    parameters = (*filter(None, middle.split(" ")), *([last] if colon else []))
    values = {name: value.replace("\\\\", "\\") for name, _, value in pairs}
    return Line(values, nick, user, host, command.upper(), parameters)


def encoded(*words: str) -> bytes:
    """Only the last may hold spaces. No word can end the line, or make it a CTCP request."""
    *first, last = (_CONTROL.sub(" ", word) for word in words)
    colon = ":" * (not last or " " in last or last.startswith(":"))
    return " ".join([*first, colon + last]).encode(errors="replace") + b"\r\n"


def unstyled(text: str) -> str:
    return _STYLE.sub("", text)


def folded(name: str, mapping: str) -> str:
    """The same for all names that a server with that CASEMAPPING takes as one."""
    count = _LETTERS_FOLDED.get(mapping, 26)
    return name.translate(str.maketrans(_UPPER[:count], _LOWER[:count]))
