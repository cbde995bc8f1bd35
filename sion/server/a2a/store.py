"""Tasks on disk, a bounded shelf of them for each profile. Everything here blocks."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
from msgspec import Struct

from sion.chat.exchange import Words
from sion.crypto.hashing import Domain
from sion.server.a2a.errors import Code, RpcError
from sion.server.a2a.model import Listing, Page, State, Task
from sion.store.records import Records, Tables, decoded

TASKS_VERSION = 1
SHELF_TASKS_MAX = 1000
SHELF_BYTES_MAX = 256 << 20
PAGE_BYTES_MAX = 16 << 20

_TASKS, _PLACES, _ORDER, _ACTIVE, _TOTALS = _TABLES = "tasks", "places", "order", "active", "totals"
_NUMBER = b"number"
_SHELF = Domain("a2a shelf")
_EPOCH = datetime.fromtimestamp(0, UTC)


class Shelf(Struct, frozen=True):
    """With the agent, so that a new profile by an old name does not inherit its tasks."""

    profile: str
    agent: str

    def key(self, rest: bytes = b"") -> bytes:
        return _SHELF.digest(f"{self.agent}{self.profile}".encode()) + rest


class Kept(Struct, frozen=True):
    shelf: Shelf
    task: Task
    words: Words | None = None
    """Those that it is at work on."""
    request: str | None = None
    """The call that it needs approval for. Empty if that is confidential, and not yet shown."""


class _Summary(Struct, array_like=True):
    id: str
    context: str
    state: State
    changed: datetime
    size_bytes: int


class _Totals(Struct):
    tasks: int = 0
    size_bytes: int = 0


class TaskStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._records = Records(folder, TASKS_VERSION, _TABLES)

    def close(self) -> None:
        self._records.close()

    def find(self, shelf: Shelf, task: str) -> Kept | None:
        value = self._records.get(_TASKS, shelf.key(task.encode()[:256]))
        return None if value is None else decoded(value, Kept, self._folder)

    def active(self) -> list[Kept]:
        """In the order in which their words came."""

        def read(tables: Tables) -> list[tuple[bytes, bytes]]:
            return tables.get_many(_TASKS, [key for key, _ in tables.scan(_ACTIVE)])

        found = (decoded(value, Kept, self._folder) for _, value in self._records.read(read))
        return sorted(found, key=_number_of)

    def last_number(self) -> int:
        return int(self._records.get(_TOTALS, _NUMBER) or 0)

    def save(self, kept: Kept) -> None:
        """Past a shelf's bounds, its tasks that changed longest ago go, but for active ones."""
        value, task = msgspec.json.encode(kept), kept.task
        key, status = kept.shelf.key(task.id.encode()), task.status
        summary = _Summary(task.id, task.context_id, status.state, status.timestamp, len(value))
        place = kept.shelf.key(microseconds(status.timestamp).to_bytes(8) + task.id.encode())

        def write(tables: Tables) -> None:
            totals = decoded(tables.get(_TOTALS, kept.shelf.key()) or b"{}", _Totals, self._folder)
            self._drop(tables, key, totals)
            totals.tasks += 1
            totals.size_bytes += len(value)
            self._make_room(tables, kept.shelf, totals)
            tables.put(_TASKS, key, value)
            tables.put(_PLACES, key, place)
            tables.put(_ORDER, place, msgspec.json.encode(summary))
            tables.put(_TOTALS, kept.shelf.key(), msgspec.json.encode(totals))
            if kept.words:
                last = max(_number_of(kept), int(tables.get(_TOTALS, _NUMBER) or 0))
                tables.put(_TOTALS, _NUMBER, b"%d" % last)
                tables.put(_ACTIVE, key, b"")

        self._records.write(write)

    def page(self, shelf: Shelf, wanted: Listing) -> Page:
        """The latest changed first. A token is a place in that order, so it outlives its task."""
        if not re.fullmatch("([0-9a-f]{2}){0,100}", wanted.page_token):
            raise RpcError(Code.INVALID_PARAMS, "pageToken must be a page's nextPageToken")
        before = shelf.key(bytes.fromhex(wanted.page_token) or b"\xff")

        def read(tables: Tables) -> Page:
            rows = [(at, self._summary(value)) for at, value in tables.scan(_ORDER, shelf.key())]
            rows = [row for row in reversed(rows) if _fits(row[1], wanted)]
            tasks: list[Task] = []
            size_bytes, token = 0, ""
            for place, summary in (row for row in rows if row[0] < before):
                if len(tasks) == wanted.page_size or size_bytes > PAGE_BYTES_MAX:
                    return Page(tasks, token, wanted.page_size, len(rows))
                value = tables.get(_TASKS, shelf.key(summary.id.encode())) or b""
                tasks.append(decoded(value, Kept, self._folder).task)
                size_bytes += summary.size_bytes
                token = place.removeprefix(shelf.key()).hex()
            return Page(tasks, "", wanted.page_size, len(rows))

        return self._records.read(read)

    def _make_room(self, tables: Tables, shelf: Shelf, totals: _Totals) -> None:
        while totals.tasks > SHELF_TASKS_MAX or totals.size_bytes > SHELF_BYTES_MAX:
            summaries = (self._summary(value) for _, value in tables.scan(_ORDER, shelf.key()))
            if not (oldest := next((x for x in summaries if not x.state.is_active), None)):
                return
            self._drop(tables, shelf.key(oldest.id.encode()), totals)

    def _drop(self, tables: Tables, key: bytes, totals: _Totals) -> None:
        if place := tables.get(_PLACES, key):
            totals.tasks -= 1
            totals.size_bytes -= self._summary(tables.get(_ORDER, place) or b"").size_bytes
            tables.delete(_ORDER, place)
            for table in (_TASKS, _PLACES, _ACTIVE):
                tables.delete(table, key)

    def _summary(self, value: bytes) -> _Summary:
        return decoded(value, _Summary, self._folder)


def microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)


def _number_of(kept: Kept) -> int:
    return (kept.words and kept.words.number) or 0


def _fits(summary: _Summary, wanted: Listing) -> bool:
    return (
        wanted.context_id in (None, "", summary.context)
        and wanted.status in (State.UNSPECIFIED, summary.state)
        and summary.changed >= (wanted.status_timestamp_after or _EPOCH)
    )
