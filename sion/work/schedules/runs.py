"""A schedule's runs: each is one session, which a restart goes on with."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from sion.agent import Audience, Event, Say, SessionRecord, Status
from sion.agent.events import Noticed, way_on
from sion.agent.sessions import SESSIONS, Session
from sion.client.sentences.phrases import counted
from sion.errors import SionError
from sion.profiles import conversations
from sion.profiles.runtimes import Runtimes
from sion.profiles.store import Profiles
from sion.text import clipped
from sion.work.schedules.results import Results
from sion.work.schedules.store import Result, Schedule, ScheduleStore

FAILED = "failed"
SHOWN_LENGTH_MAX = 400

_UNFINISHED = (Status.RUNNING, Status.INTERRUPTED, Status.STOPPED)
_INTERRUPTED = "this run was interrupted; go on from where you were, and repeat nothing"


@dataclass
class Runs:
    """A source of jobs, whose keys are schedules' names."""

    store: ScheduleStore
    runtimes: Runtimes
    results: Results
    say: Callable[[str], None]
    clock: Callable[[], float]
    next_seconds: float = math.inf
    """The earliest time that was still to come when `due` last looked."""

    async def due(self) -> list[str]:
        def look(now: float) -> list[str]:
            self.next_seconds = math.inf  # a store that cannot be read is not asked without pause
            schedules = self.store.all()
            self.next_seconds = min((_coming(each, now) for each in schedules), default=math.inf)
            return [each.name for each in schedules if each.is_due(now)]

        return await asyncio.to_thread(look, self.clock())

    async def make(self, key: str) -> None:
        now = self.clock()
        schedule = await asyncio.to_thread(self.store.begin_run, key, now)
        if not schedule or not (run := schedule.current):
            return
        verb = "runs" if run.started_seconds == now else "goes on"
        missed = f" ({counted(schedule.missed, 'time')} missed so far)" if schedule.missed else ""
        self.say(f"{key}: {verb} in session {run.session}{missed}")
        try:
            session = await self._finished(schedule, run.session)
            if session.record.status is Status.STOPPED:
                self.say(f"{key}: held by the kill switch")
                return
            ending, said = str(session.record.status), _said(key, session)
        except Exception as error:  # left under way, it would hold up every later run unseen
            ending, said = FAILED, f"Schedule {key} failed: {cause_of(error).rstrip('.')}."
            if record := await self._stored(run.session):
                said += f" Once that is mended: {way_on(record)}"
        stored = run.session if await self._stored(run.session) else None
        result, ended = Result(self.clock(), said, stored), replace(run, ending=ending)
        await asyncio.to_thread(self.store.end_run, schedule, ended, result)
        self.say(f"{key}: {ending}: {clipped(said, SHOWN_LENGTH_MAX)}")
        await self.results.make(key)

    async def _stored(self, session: str) -> SessionRecord | None:
        found = await self.runtimes.shared.store.scan(SESSIONS, session, SessionRecord)
        return found[0] if found else None

    async def _finished(self, schedule: Schedule, session: str) -> Session:
        """What is left to do follows from the session itself, so a crash repeats nothing."""

        def on_event(event: Event) -> None:
            if isinstance(event, Noticed):
                self.say(f"{schedule.name}: {event.text}")

        record = await self._stored(session)
        if record and record.status not in _UNFINISHED:
            return await self.runtimes.shared.store.read(session)
        profile = await asyncio.to_thread(Profiles().load, schedule.profile)
        profile = replace(profile, settings=replace(profile.settings, may_ask=False))
        runtime, audience = await self.runtimes.of(profile), Audience(on_event)
        if record:
            async with conversations.take(runtime, profile, session, audience) as held:
                held.tell(_INTERRUPTED)
                await held.run()
        else:
            async with conversations.begin(runtime, profile, audience, session=session) as held:
                await held.run(Say(schedule.task))
        return held.session


def cause_of(error: Exception) -> str:
    """Another error's text may hold anything, even a secret."""
    if isinstance(error, SionError | OSError):
        return str(error)
    return f"a fault in sion ({type(error).__name__}); please report it"


def _coming(schedule: Schedule, now_seconds: float) -> float:
    if schedule.next_seconds is not None and schedule.next_seconds > now_seconds:
        return schedule.next_seconds
    return next(schedule.timing.after(now_seconds), math.inf)


def _said(name: str, session: Session) -> str:
    record = session.record
    if record.status is Status.DONE:
        return session.last_said or f"Schedule {name} ran, and its agent said nothing."
    if waiting := record.waiting:
        call = clipped(waiting.call.text, SHOWN_LENGTH_MAX)
        what = f"waits for approval of {call}, since {waiting.why}"
    else:
        what = f"did not finish ({record.status}): {record.why}"
    return f"Schedule {name} {what.rstrip('.')}. To go on: {way_on(record)}"
