"""Changes that are staged without an await and committed together, so that the disk only ever
holds the state as it was between two awaits."""

import asyncio
from collections import defaultdict

from sion.cancelling import to_the_end
from sion.store.records import Records, Tables

Changes = dict[str, bytes | None]
"""Of one table, by key. None deletes."""


class Staging:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._staged: dict[str, Changes] = defaultdict(dict)
        self._committing: dict[str, Changes] = {}
        # Not a lock, which would let its waiters go at only one for each pass of a busy loop.
        self._under_way: asyncio.Event | None = None
        self._writes_begun = self._last_durable_write = 0

    def put(self, table: str, key: str, value: bytes | None) -> None:
        """None deletes."""
        self._staged[table][key] = value

    def changes_with(self, table: str, key: str) -> Changes | None:
        """The table's latest changes that touch the key and are not yet on disk."""
        for changes in (self._staged.get(table), self._committing.get(table)):
            if changes and key in changes:
                return changes
        return None

    async def commit(self) -> None:
        """Returns once all that is staged so far is durable. Those who wait share one write.

        What a write fails to store is staged again.
        """
        needed = self._writes_begun + bool(self._staged)
        while self._last_durable_write < needed:
            if self._under_way:
                await self._under_way.wait()
                continue
            self._committing, self._staged = self._staged, defaultdict(dict)
            self._writes_begun += 1
            self._under_way = over = asyncio.Event()
            try:
                await to_the_end(self._write())
            finally:
                self._under_way = None
                over.set()

    async def _write(self) -> None:
        def write(tables: Tables) -> None:
            for table, changes in self._committing.items():
                kept = [(key.encode(), each) for key, each in changes.items() if each is not None]
                tables.put_many(table, kept)
                for key in (key for key, value in changes.items() if value is None):
                    tables.delete(table, key.encode())

        try:
            await asyncio.to_thread(self._records.write, write)
            self._last_durable_write = self._writes_begun
        except BaseException:
            for table, changes in self._committing.items():
                self._staged[table] = changes | self._staged[table]
            raise
        finally:
            self._committing = {}
