"""Agents' dreams, as a source of jobs for the scheduler."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Self, TypeVar

from sion.agent import Runtime
from sion.agent.asking import Stopped
from sion.agent.redaction import Redactor
from sion.client import NodeUnreachable
from sion.client.sentences.phrases import counted
from sion.errors import SionError
from sion.memory import record
from sion.memory.access import Memory, ReadOnly, noted_read_only, open_memory
from sion.memory.contents import Contents
from sion.memory.dream.dreaming import Dreamer, member_names
from sion.memory.dream.gates import REVERIES_MAX
from sion.memory.dream.runs import last_run
from sion.memory.dream.window import corrections_since, is_due
from sion.memory.entries import Reverie
from sion.memory.handbook import Page, carried
from sion.memory.log import log_folder, shared_logs
from sion.memory.owners import own_log
from sion.profiles.asking import asking
from sion.profiles.memories import log_of
from sion.profiles.runtimes import Runtimes
from sion.profiles.store import Profile, Profiles
from sion.work.delivery import Courier

FAILURES_UNTOLD_MAX = 2
REST_SECONDS = 3600
OVERDUE_SECONDS = 3600

T = TypeVar("T")


class Dreams:
    """A key is the name of the profile that dreams for a log."""

    def __init__(
        self,
        runtimes: Runtimes,
        courier: Courier,
        say: Callable[[str], None],
        clock: Callable[[], float] = time.time,
        *,
        model: str | None = None,
    ) -> None:
        self._runtimes, self._say, self._clock, self._model = runtimes, say, clock, model
        self._sharers: dict[str, tuple[bytes, list[Profile]]] = {}
        self._offboarded: set[str] = set()
        self._troubles: set[str] = set()
        self._resting_until: dict[str, float] = {}

    async def __aenter__(self) -> Self:
        await self._runtimes.shared.open_models([self._model] if self._model else [])
        return self

    async def __aexit__(self, *_: object) -> None:
        """It holds no log between looks, which would keep a restore out."""

    async def due(self) -> list[str]:
        troubles: set[str] = set()
        keys = await asyncio.to_thread(self._look, troubles)
        for line in sorted(troubles - self._troubles):
            self._say(line)
        self._troubles = troubles
        return [key for key in keys if self._clock() >= self._resting_until.get(key, 0)]

    async def make(self, key: str) -> None:
        try:
            await self._dream(key)
        except Exception:  # the log has no word of this one, so it would be paid for at each look
            self._resting_until[key] = self._clock() + REST_SECONDS
            raise

    async def _dream(self, key: str) -> None:
        log, profiles = self._sharers[key]
        runtime = await self._runtimes.of(profile := profiles[0])
        with suppress(NodeUnreachable):
            if (await runtime.client.agent(profile.agent)).agent.revoked:
                self._offboarded.add(profile.agent)
        redact, model = await asyncio.to_thread(Redactor.load), self._model_of(profile)

        def say(line: str) -> None:
            self._say(f"dream {key}: {redact(line)}")

        async with open_memory(runtime.client, log, self._clock) as memory:
            if await memory.why_read_only() or profile.agent in self._offboarded:
                return
            ask = asking(runtime, profile, "dream", [model], say)
            dreamer = Dreamer(memory, model, ask, partial(_pages, profiles), redact)
            with suppress(Stopped, ReadOnly):
                if run := await dreamer.dream_if_due():
                    say(run.summary)
                    if why := await _why_uncommitted(runtime, profile, memory):
                        say(f"it is kept here, and the next commit takes it to the ledger: {why}")

    def _look(self, troubles: set[str]) -> list[str]:
        def is_time(model: str, contents: Contents) -> bool:
            return not noted_read_only(contents) and is_due(contents, members, model, now)

        logs, keys = _logs(troubles), []
        members, now = member_names() if logs else set(), self._clock()
        for log, sharers in logs.items():
            if profiles := [each for each in sharers if each.agent not in self._offboarded]:
                self._sharers[key := profiles[0].name] = log, profiles
                try:
                    keys += [key] * _read(log, partial(is_time, self._model_of(profiles[0])))
                except SionError as error:
                    troubles.add(f"dream {key}: {error}")
        return keys

    def _model_of(self, profile: Profile) -> str:
        return self._model or next(iter(profile.settings.models), "")


def needs_person() -> list[tuple[str, str]]:
    """Subjects and sentences. It blocks."""
    found = []
    for log, profiles in _logs(set()).items():
        try:
            sentences = _read(log, lambda contents: list(_needs(contents)))
        except SionError as error:
            sentences = [str(error)]
        found += [(f"dream {profiles[0].name}", each) for each in sentences]
    return found


def _needs(contents: Contents) -> Iterator[str]:
    if noted_read_only(contents):
        return
    run = last_run(contents).run
    said = list(corrections_since(contents, run.next_start, members := member_names()))
    if run.failures > FAILURES_UNTOLD_MAX:
        then = "waits for a new correction" if run.has_given_up else "will try again"
        yield (
            f"it failed {counted(run.failures, 'time')} in a row with {run.model}, and {then}: "
            f"{run.failure}. No correction is lost. Another model is tried at once: "
            "sion agent scheduler --dream-with MODEL"
        )
    elif said and is_due(contents, members, run.model, time.time() - OVERDUE_SECONDS):
        yield (
            f"it has yet to learn from {counted(len(said), 'message')}, and dreams only while this "
            "runs: sion agent scheduler"
        )
    if contents.count(record.current(Reverie.KIND), REVERIES_MAX) == REVERIES_MAX:
        yield f"it holds {REVERIES_MAX} reveries, and adds none until `sion agent reverie delete`"


def _logs(troubles: set[str]) -> dict[bytes, list[Profile]]:
    """Those that are here, each with its profiles by name, and those of its own agent first."""
    store = Profiles()
    owners: dict[bytes, list[Profile]] = {}
    guests: dict[bytes, list[Profile]] = {}
    for name in store.names():
        try:
            if (log := log_of(profile := store.load(name))) and log_folder(log).exists():
                sharers = owners if own_log(profile.agent) == log else guests
                sharers.setdefault(log, []).append(profile)
        except SionError as error:
            troubles.add(f"dream {name}: {error}")
    return {log: owners.get(log, []) + guests.get(log, []) for log in owners | guests}


def _read(log: bytes, reader: Callable[[Contents], T]) -> T:
    kept = shared_logs.take(log)
    try:
        return kept.read(reader)
    finally:
        shared_logs.give_back(kept)


def _pages(profiles: Sequence[Profile]) -> list[Page]:
    pages = (page for each in profiles for page in carried(each.name, each.settings.workspace))
    return list(dict.fromkeys(pages))


async def _why_uncommitted(runtime: Runtime, profile: Profile, memory: Memory) -> str | None:
    try:
        result = await memory.commit(await asyncio.to_thread(runtime.wallets.load, profile.wallet))
    except SionError as error:
        return str(error)
    return result.outcome.reason if result and not result.ok else None
