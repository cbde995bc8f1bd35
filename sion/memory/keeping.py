"""What each run leaves in the log: its task's state, its episode, and a commit.

A run is noted when it starts, and the note goes in the transaction that records its end. So if a
process dies between, the agent's next run finds the note and records that session too.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sion.agent import Conversation, SessionRecord, Status
from sion.agent.equipment import Equipment
from sion.agent.sessions import SESSIONS, Session
from sion.agent.together import read_together, together
from sion.errors import SionError
from sion.memory import episodes, tasks
from sion.memory.access import Memory
from sion.memory.account import load_account
from sion.memory.contents import FACTS, Contents
from sion.memory.entries import Task, artifacts_in

_UNDER_WAY = b"run of "


class Keeper:
    """Nothing that goes wrong here fails a run."""

    def __init__(self, conversation: Conversation, equipment: Equipment, memory: Memory) -> None:
        self._conversation, self._equipment, self._memory = conversation, equipment, memory
        self._run: str | None = None
        self._has_told = False

    async def before_step(self) -> None:
        conversation = self._conversation
        if self._run == (run := conversation.current.id):
            return
        self._run = run
        with self._telling("this session is not recorded"):
            task = await self._task()
            origin = episodes.origin_of(conversation.record, self._memory.clock())

            def begin(contents: Contents) -> None:
                tasks.begin(contents, task, origin)
                contents.tables.put(FACTS, _UNDER_WAY + task.session.encode(), run.encode())

            await self._memory.change(begin)

    async def after_run(self, ended: SessionRecord) -> None:
        await self.before_step()  # a run may end without a step
        with self._telling("this session is not recorded"):
            await self._record(self._conversation.session)
            key = self._conversation.runtime.store, self._memory.log, "runs left"
            await together(key, self._record_those_left)
            # Whoever stopped the run may have done so with the kill switch.
            if not ended.status.waits and ended.status is not Status.STOPPED:
                await self._commit()

    async def _task(self) -> Task:
        own, equipment = self._conversation.record, self._equipment
        people = (await read_together(load_account)).named_in(own.task)
        title = self._conversation.redact(equipment.title or "").strip() or own.task
        return tasks.draft(own.id, title, (*equipment.attachments, *artifacts_in(own.task)), people)

    async def _record_those_left(self) -> None:
        store = self._conversation.runtime.store
        runs = await self._memory.read(_under_way)
        for session in [each for each in runs if not store.is_held(each)]:
            with suppress(SionError):  # a damaged session is named to whoever opens it
                if await store.scan(SESSIONS, session, SessionRecord):
                    await self._record(await store.read(session), runs[session])

    async def _record(self, session: Session, run: bytes | None = None) -> None:
        """Unless another has recorded the `run` that is given, or a later one has begun."""
        memory, own, trajectory = self._memory, session.record, None
        if not own.status.waits and own.status not in (Status.RUNNING, Status.INTERRUPTED):
            before = await memory.read(lambda contents: episodes.latest(contents, own.id))
            trajectory = await asyncio.to_thread(episodes.trajectory_of, session, before)
        key, origin = _UNDER_WAY + own.id.encode(), episodes.origin_of(own, memory.clock())
        told = self._equipment.outcome() if session is self._conversation.session else None
        state, result = told or (own.status.value, episodes.result_of(session))

        def end(contents: Contents) -> None:
            if own.status is not Status.RUNNING and run in (None, contents.tables.get(FACTS, key)):
                contents.tables.delete(FACTS, key)
                tasks.settle(contents, own.id, state, result, origin)
                if trajectory:
                    episodes.append(contents, session, trajectory, origin)

        await memory.change(end)

    async def _commit(self) -> None:
        with self._telling("its memory is kept here, and a later commit will cover it"):
            memory, wallet = self._memory, self._conversation.sender.wallet
            key = memory.client, memory.log, wallet.account
            result = await together(key, lambda: memory.commit(wallet))
            if result and not result.ok:
                raise SionError(f"the ledger refused this one: {result.outcome.reason}")

    @contextmanager
    def _telling(self, what: str) -> Iterator[None]:
        try:
            yield
        except SionError as error:
            if not self._has_told:
                self._has_told = True
                self._conversation.notice(f"{what}: {error}")


def _under_way(contents: Contents) -> dict[str, bytes]:
    found = contents.tables.scan(FACTS, _UNDER_WAY)
    return {key.removeprefix(_UNDER_WAY).decode(): run for key, run in found}
