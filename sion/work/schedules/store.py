"""Schedules, how far each has got, and its results that are not yet delivered. All of it blocks."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Self, TypeVar

import msgspec
from msgspec import Struct

from sion.agent.sessions import SESSION_ID_BYTES, agents_folder
from sion.client.sentences.phrases import counted
from sion.errors import SionError
from sion.store.records import Records, Tables, decoded
from sion.work.schedules.timing import Timing

STORE_VERSION = 1
ON_TIME_SECONDS = 120
MISSED_KEPT_MAX = 20
UNDELIVERED_MAX = 100

SCHEDULES, RESULTS = _TABLES = "schedules", "results"

T = TypeVar("T")


class Run(Struct, frozen=True):
    session: str
    started_seconds: float
    ending: str | None = None


class Result(Struct, frozen=True):
    at_seconds: float
    said: str
    session: str | None


class Backlog(Struct):
    """Results are numbered, and those from `start` to before `end` are kept."""

    start: int = 0
    end: int = 0
    tries: int = 0
    """Begun for the oldest of them."""
    retry_seconds: float = 0
    error: str | None = None
    dropped: int = 0

    @property
    def size(self) -> int:
        return self.end - self.start


class Schedule(Struct, kw_only=True):
    name: str
    profile: str
    task: str
    timing: Timing
    target: str | None = None
    id: str = msgspec.field(default_factory=lambda: os.urandom(8).hex())
    """Tells it from an earlier one of the same name."""
    next_seconds: float | None
    current: Run | None = None
    """Begun and not ended, though perhaps by a process that is gone."""
    last: Run | None = None
    missed: int = 0
    missed_seconds: list[float] = []
    """The latest of them."""
    backlog: Backlog = msgspec.field(default_factory=Backlog)

    def is_due(self, now_seconds: float) -> bool:
        has_come = self.next_seconds is not None and self.next_seconds <= now_seconds
        return has_come or self.current is not None

    def begin_run(self, now_seconds: float) -> None:
        """One run stands for all the times that have come."""
        if self.current or self.next_seconds is None or self.next_seconds > now_seconds:
            return
        self.current = Run(os.urandom(SESSION_ID_BYTES).hex(), now_seconds)
        times = self.timing.since(self.next_seconds)
        due: float | None = next(times)
        while due is not None and due <= now_seconds:
            following = next(times, None)
            is_overtaken = following is not None and following <= now_seconds
            if is_overtaken or now_seconds - due > ON_TIME_SECONDS:
                self.missed += 1
                self.missed_seconds.append(due)
                del self.missed_seconds[:-MISSED_KEPT_MAX]
            due = following
        self.next_seconds = due


def schedules_folder() -> Path:
    return agents_folder() / "schedules"


class ScheduleStore:
    def __init__(self) -> None:
        self._records = Records(schedules_folder(), STORE_VERSION, _TABLES)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._records.close()

    def all(self) -> list[Schedule]:
        return self._records.read(
            lambda tables: [_decoded(value, Schedule) for _, value in tables.scan(SCHEDULES)]
        )

    def add(self, schedule: Schedule) -> None:
        def write(tables: Tables) -> None:
            if tables.get(SCHEDULES, schedule.name.encode()):
                raise SionError(
                    f"the schedule {schedule.name} exists; pick another name, or first run "
                    f"`sion agent schedule remove {schedule.name}`"
                )
            _put(tables, schedule)

        self._records.write(write)

    def remove(self, name: str) -> Schedule:
        """With its undelivered results."""

        def write(tables: Tables) -> Schedule:
            if not (schedule := _get(tables, name)):
                raise SionError(f"there is no schedule {name}; `sion agent schedule list` has them")
            tables.delete(SCHEDULES, name.encode())
            _discard(tables, schedule, schedule.backlog.end)
            return schedule

        return self._records.write(write)

    def begin_run(self, name: str, now_seconds: float) -> Schedule | None:
        """Its `current` is then the run to make or to go on with, if there is one."""
        schedule = self._records.read(lambda tables: _get(tables, name))
        return schedule and self._change(schedule, lambda _, stored: stored.begin_run(now_seconds))

    def end_run(self, schedule: Schedule, run: Run, result: Result) -> Schedule | None:
        def end(tables: Tables, stored: Schedule) -> None:
            stored.current, stored.last, backlog = None, run, stored.backlog
            if stored.target:
                tables.put(RESULTS, _key(stored, backlog.end), msgspec.json.encode(result))
                backlog.end += 1
            if backlog.size > UNDELIVERED_MAX:
                _discard(tables, stored, backlog.start + 1)
                backlog.start += 1
                backlog.dropped += 1

        return self._change(schedule, end)

    def begin_delivery(self, name: str, now_seconds: float) -> tuple[Schedule, Result] | None:
        """The oldest result, if it is time to try it."""

        def write(tables: Tables) -> tuple[Schedule, Result] | None:
            schedule = _get(tables, name)
            if not schedule or schedule.backlog.retry_seconds > now_seconds:
                return None
            if not (saved := tables.get(RESULTS, _key(schedule, schedule.backlog.start))):
                return None
            schedule.backlog.tries += 1
            _put(tables, schedule)
            return schedule, _decoded(saved, Result)

        return self._records.write(write)

    def delivered(self, schedule: Schedule) -> None:
        """Takes the schedule as `begin_delivery` gave it."""

        def advance(tables: Tables, stored: Schedule) -> None:
            start = max(stored.backlog.start, schedule.backlog.start + 1)
            _discard(tables, stored, start)
            stored.backlog = Backlog(start, stored.backlog.end, dropped=stored.backlog.dropped)

        self._change(schedule, advance)

    def postpone(self, schedule: Schedule, error: str, retry_seconds: float) -> None:
        def postpone(_: Tables, stored: Schedule) -> None:
            stored.backlog.error, stored.backlog.retry_seconds = error, retry_seconds

        self._change(schedule, postpone)

    def _change(
        self, schedule: Schedule, change: Callable[[Tables, Schedule], None]
    ) -> Schedule | None:
        """None if it has been removed."""

        def write(tables: Tables) -> Schedule | None:
            stored = _get(tables, schedule.name)
            if not stored or stored.id != schedule.id:
                return None
            change(tables, stored)
            _put(tables, stored)
            return stored

        return self._records.write(write)


def stored_schedules() -> list[Schedule]:
    """For a process that has no store open. It creates none."""
    if not (schedules_folder() / "data.mdb").exists():
        return []
    with ScheduleStore() as store:
        return store.all()


def needs_person() -> list[tuple[str, str]]:
    """Subjects, and sentences with the command that answers them."""
    return [
        (
            f"schedule {each.name}",
            f"{counted(each.backlog.size, 'result')} not delivered: {each.backlog.error}. "
            f"Mend that, and `sion agent scheduler` tries again from "
            f"{each.timing.local(each.backlog.retry_seconds)}. "
            f"To give up: sion agent schedule remove {each.name}",
        )
        for each in stored_schedules()
        if each.backlog.error
    ]


def _get(tables: Tables, name: str) -> Schedule | None:
    saved = tables.get(SCHEDULES, name.encode())
    return _decoded(saved, Schedule) if saved else None


def _put(tables: Tables, schedule: Schedule) -> None:
    tables.put(SCHEDULES, schedule.name.encode(), msgspec.json.encode(schedule))


def _key(schedule: Schedule, number: int) -> bytes:
    return f"{schedule.id}{number:012x}".encode()


def _discard(tables: Tables, schedule: Schedule, end: int) -> None:
    for number in range(schedule.backlog.start, end):
        tables.delete(RESULTS, _key(schedule, number))


def _decoded(saved: bytes, kind: type[T]) -> T:
    return decoded(saved, kind, schedules_folder())
