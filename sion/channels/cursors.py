"""What an adapter stores of how far it has read."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

import msgspec
from msgspec import Struct

from sion.channels.adapters import Fatal, Inlet

_VERSION = 1


class Cursor(Struct, kw_only=True):
    version: int = _VERSION

    def __bytes__(self) -> bytes:
        return msgspec.json.encode(self)


C = TypeVar("C", bound=Cursor)


def cursor_of(inlet: Inlet, kind: type[C]) -> C:
    """With its defaults, if none is stored."""
    stored = inlet.cursor or b"{}"
    if msgspec.json.decode(stored, type=Cursor).version > _VERSION:
        raise Fatal("a newer sion has read this account here; upgrade sion")
    return msgspec.json.decode(stored, type=kind)


def latest(known: Sequence[str], more: Iterable[str], count_max: int) -> tuple[str, ...]:
    """Each once, with the latest last."""
    return tuple(dict.fromkeys(reversed([*known, *more])))[:count_max][::-1]
