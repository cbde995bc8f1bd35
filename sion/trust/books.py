"""What can be searched for while it lasts: an index of its words, and tables of when it ends."""

from collections.abc import Mapping
from itertools import islice, takewhile
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from sion.store.records import Tables

if TYPE_CHECKING:
    from sion.search import Index

ENDINGS_AT_ONCE = 1000


class Entry(Struct, array_like=True, gc=False):
    tie_break: tuple[bytes, bytes, str]
    until: int
    lineage: list[bytes]
    """The agents or claims whose end is also its own."""

    @property
    def account(self) -> bytes:
        return self.tie_break[1]


_decode_entry = msgspec.msgpack.Decoder(Entry).decode


class Book:
    def __init__(self, name: str) -> None:
        self._entries, self._by_end = name, f"{name} by end"
        self._by_ancestor = f"{name} by ancestor"
        self.tables = (self._entries, self._by_end, self._by_ancestor)

    def entry(self, tables: Tables, key: bytes) -> Entry | None:
        stored = tables.get(self._entries, key)
        return _decode_entry(stored) if stored else None

    def is_empty(self, tables: Tables) -> bool:
        return next(tables.scan(self._entries), None) is None

    def below(self, tables: Tables, ancestor: bytes) -> set[bytes]:
        return {key for _, key in tables.scan(self._by_ancestor, ancestor)}

    def ended(self, tables: Tables, now: int) -> set[bytes]:
        """A bounded number of those whose last Pulse has passed."""
        past = takewhile(lambda item: int.from_bytes(item[0][:8]) < now, tables.scan(self._by_end))
        return {key for _, key in islice(past, ENDINGS_AT_ONCE)}

    def update(self, tables: Tables, entries: Mapping[bytes, Entry | None]) -> None:
        for key, new in entries.items():
            if old := self.entry(tables, key):
                tables.delete(self._entries, key)
                for table, place in self._places(old, key):
                    tables.delete(table, place)
            if new:
                tables.put(self._entries, key, msgspec.msgpack.encode(new))
                for table, place in self._places(new, key):
                    tables.put(table, place, key)

    def _places(self, entry: Entry, key: bytes) -> list[tuple[str, bytes]]:
        ancestors = ((self._by_ancestor, ancestor + key) for ancestor in entry.lineage)
        return [(self._by_end, entry.until.to_bytes(8) + key), *ancestors]


class Words:
    """The search index, which is not loaded until it is needed. For one thread at a time."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._index: Index | None = None

    def close(self) -> None:
        index, self._index = self._index, None
        if index is not None:
            index.close()

    def update(self, texts: Mapping[bytes, str | None]) -> None:
        """Durably."""
        if not texts:
            return
        index = self._open()
        for key in (key for key, text in texts.items() if text is None):
            index.remove(key.hex())
        index.add_many((key.hex(), text) for key, text in texts.items() if text is not None)
        index.commit()

    def fits(
        self, words: str, count: int | None = None, prefix: bytes = b""
    ) -> list[tuple[bytes, float]]:
        """Of the best `count`, those whose keys start with `prefix`."""
        hits, wanted = self._open().search(words, count), prefix.hex()
        return [(bytes.fromhex(hit.id), hit.fit) for hit in hits if hit.id.startswith(wanted)]

    def _open(self) -> "Index":
        if self._index is None:
            from sion.search import Index

            self._index = Index(self.folder)
        return self._index
