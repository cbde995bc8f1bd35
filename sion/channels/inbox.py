"""All that one account has heard, in order and once each, with the adapter's cursor. It blocks.

A service gives a message to one reader. From here any number can have it, each at its own pace.
"""

import itertools
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import msgspec
from msgspec import Struct

from sion.channels.messages import Message
from sion.crypto.hashing import Domain
from sion.store.records import Records, Tables, decoded

KEPT_SECONDS = 14 * 24 * 3600
KEPT_MAX = 200_000

_VERSION = 1
_LOG, _SEEN, _OWN = "log", "seen", "own"
_KEY = Domain("inbox message")


class _Entry(Struct, frozen=True):
    taken_seconds: float
    message: Message


class Inbox(AbstractContextManager["Inbox"]):
    """Only one process may have it open."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._records = Records(folder, _VERSION, [_LOG, _SEEN, _OWN])

        def begin(tables: Tables) -> tuple[bytes, bytes | None, bytes | None]:
            if (name := tables.get(_OWN, b"id")) is None:
                tables.put(_OWN, b"id", name := os.urandom(8))
            return name, tables.get(_OWN, b"end"), tables.get(_OWN, b"cursor")

        name, end, self.cursor = self._records.write(begin)
        self.id = name.hex()
        """Numbers mean nothing in another inbox, nor in this one once it was deleted."""
        self.end = int.from_bytes(end or b"")
        """The number of its last message. They count from 1."""

    def __exit__(self, *_: object) -> None:
        self._records.close()

    def add(self, messages: Sequence[Message], cursor: bytes | None, now_seconds: float) -> None:
        """An edit counts only if it turns a message that was heard into one to the agent."""

        def write(tables: Tables) -> int:
            end = self.end
            for message in messages:
                seen = tables.get(_SEEN, key := _key(message))
                if not message.is_edit if seen is None else message.addressed > seen[0]:
                    number = (end := end + 1).to_bytes(8)
                    tables.put(_SEEN, key, bytes([message.addressed]) + number)
                    tables.put(_LOG, number, msgspec.json.encode(_Entry(now_seconds, message)))
            tables.put(_OWN, b"end", end.to_bytes(8))
            if cursor is not None:
                tables.put(_OWN, b"cursor", cursor)
            self._prune(tables, end, now_seconds, len(messages) + 100)
            return end

        self.end = self._records.write(write)
        self.cursor = self.cursor if cursor is None else cursor

    def after(self, number: int, count_max: int) -> list[tuple[int, Message]]:
        def read(tables: Tables) -> list[tuple[int, Message]]:
            found = itertools.islice(tables.scan(_LOG, start=(number + 1).to_bytes(8)), count_max)
            return [(int.from_bytes(key), self._entry(value).message) for key, value in found]

        return self._records.read(read)

    def _prune(self, tables: Tables, end: int, now_seconds: float, count_max: int) -> None:
        old = []
        for number, value in itertools.islice(tables.scan(_LOG), count_max):
            entry = self._entry(value)
            is_recent = now_seconds - entry.taken_seconds < KEPT_SECONDS
            if is_recent and end - int.from_bytes(number) < KEPT_MAX:
                break
            old.append((number, _key(entry.message)))
        for number, key in old:
            tables.delete(_LOG, number)
            if (tables.get(_SEEN, key) or b"")[1:] == number:
                tables.delete(_SEEN, key)

    def _entry(self, value: bytes) -> _Entry:
        return decoded(value, _Entry, self._folder)


def _key(message: Message) -> bytes:
    return _KEY.digest(msgspec.msgpack.encode((message.address.chat, message.id)))[:16]
