"""A task's life: it is stored, run as a turn of its context's conversation, and stored again."""

import asyncio
import dataclasses
import secrets
from collections import Counter
from datetime import UTC, datetime, timedelta
from weakref import WeakValueDictionary

import msgspec
from msgspec.structs import replace

from sion.agent.messages import ASK_PERSON
from sion.agent.record import Status
from sion.cancelling import to_the_end
from sion.chat.exchange import Outcome, Speaker, Words
from sion.crypto.hashing import Domain
from sion.profiles.store import Profiles
from sion.server.a2a.content import SHOW, artifacts_of, as_decision, without_files, words_of
from sion.server.a2a.errors import Code, RpcError
from sion.server.a2a.model import Message, Part, State, Task, TaskStatus
from sion.server.a2a.progress import Progress, answer_artifact, in_state
from sion.server.a2a.store import Kept, Shelf, TaskStore, microseconds
from sion.server.messages import WaitingView
from sion.server.refusals import Refused, refusal_of
from sion.server.turns import Turns

ACTIVE_MAX = 64
HISTORY_MAX = 100
RESUME_AGE_MAX = timedelta(hours=1)

_TASK = Domain("a2a task")


class Tasks:
    def __init__(self, turns: Turns, store: TaskStore) -> None:
        self.store = store
        self._turns = turns
        self._active: dict[tuple[Shelf, str], Progress] = {}
        self._counts = Counter[Shelf]()
        # Only a task that holds its context is in a turn, so a stop reaches no other.
        self._contexts = WeakValueDictionary[tuple[str, str], asyncio.Lock]()
        self._changing = asyncio.Lock()
        self._number = 0

    async def resume(self) -> None:
        """Their words keep their numbers, so a turn that had begun goes on and is not repeated."""
        self._number = await asyncio.to_thread(self.store.last_number)
        for kept in await asyncio.to_thread(self.store.active):
            if datetime.now(UTC) - kept.task.status.timestamp <= RESUME_AGE_MAX:
                self._start(kept)
            else:
                why = "The server was away for too long to go on with this task. Send it again."
                await self._save(Kept(kept.shelf, in_state(kept.task, State.FAILED, [Part(why)])))

    async def look_up(self, shelf: Shelf, task: str) -> Task | Progress:
        async with self._changing:
            return self._active.get((shelf, task)) or (await self._kept(shelf, task)).task

    async def take(self, shelf: Shelf, speaker: Speaker, message: Message) -> Task | Progress:
        """A message that was taken before gives its task as that is now."""
        words, derived = await asyncio.to_thread(_read, message, speaker)
        async with self._changing:
            if message.task_id:
                kept = await self._kept(shelf, message.task_id)
            else:
                found = await asyncio.to_thread(self.store.find, shelf, derived)
                kept = found or Kept(shelf, _new_task(derived, message.context_id))
            task = kept.task
            if message.context_id and message.context_id != task.context_id:
                raise RpcError(Code.INVALID_PARAMS, "that task is in another context; leave it out")
            message = replace(without_files(message), task_id=task.id, context_id=task.context_id)
            if message in task.history:
                return self._active.get((shelf, task.id)) or task
            self._check_room(kept)
            words = words if kept.request is None else as_decision(words, kept.request)
            self._number = max(self._number + 1, microseconds(datetime.now(UTC)))
            task = replace(in_state(task, State.SUBMITTED), history=(*task.history, message))
            now = self._turns.chats.runtimes.shared.clock()
            words = dataclasses.replace(words, number=self._number, at_seconds=now)
            await self._save(kept := Kept(shelf, task, words, kept.request))
            return self._start(kept)

    async def cancel(self, shelf: Shelf, task: str) -> Task:
        """A tool under way ends first, so the task may yet end otherwise."""
        async with self._changing:
            if not (progress := self._active.get((shelf, task))):
                found = (await self._kept(shelf, task)).task
                if found.status.state.is_terminal:
                    state = found.status.state.label
                    raise RpcError(Code.TASK_NOT_CANCELABLE, f"that task is {state} already")
                await self._save(kept := Kept(shelf, in_state(found, State.CANCELED)))
                return kept.task
        if not progress.is_cancelled:
            progress.is_cancelled = True
            if progress.has_begun:
                self._turns.chats.stop(shelf.profile, _conversation(progress.task))
            else:
                progress.work.cancel()
        ended = await ending_of(progress)
        return ended if ended.status.state.is_terminal else await self.cancel(shelf, task)

    def _check_room(self, kept: Kept) -> None:
        task, state = kept.task, kept.task.status.state
        if task.history and state is not State.INPUT_REQUIRED:
            raise RpcError(
                Code.UNSUPPORTED_OPERATION,
                f"that task is {state.label}; begin another in its context, without a taskId",
            )
        if len(task.history) >= HISTORY_MAX:
            raise RpcError(
                Code.UNSUPPORTED_OPERATION,
                f"a task has at most {HISTORY_MAX} messages; begin another in its context",
            )
        if self._counts[kept.shelf] >= ACTIVE_MAX:
            raise Refused(429, f"{ACTIVE_MAX} tasks are at work; send it again once one has ended")

    def _start(self, kept: Kept) -> Progress:
        progress, key = Progress(kept.task), (kept.shelf, kept.task.id)

        def forget(_: object) -> None:
            self._counts[kept.shelf] -= 1
            if self._active.get(key) is progress:
                del self._active[key]

        progress.work = self._turns.start(self._run(kept, progress))
        progress.work.add_done_callback(forget)
        self._active[key] = progress
        self._counts[kept.shelf] += 1
        return progress

    async def _run(self, kept: Kept, progress: Progress) -> None:
        shelf = kept.shelf
        key = shelf.profile, kept.task.context_id
        context = self._contexts.setdefault(key, asyncio.Lock())
        try:
            async with context:
                working = in_state(kept.task, State.WORKING)
                await to_the_end(self._save(replace(kept, task=working)))
                # The next turn waits until this one is stored, since only the last can be resumed.
                await self._end(await self._turn(kept, progress), progress)
        except asyncio.CancelledError:
            if not progress.is_cancelled:
                raise  # The server stops, and goes on with it when it is back.
            if progress.task.status.state.is_active:
                await self._end(Kept(shelf, in_state(progress.task, State.CANCELED)), progress)

    async def _turn(self, kept: Kept, progress: Progress) -> Kept:
        shelf, words = kept.shelf, kept.words
        assert words
        try:
            if (await asyncio.to_thread(Profiles().load, shelf.profile)).agent != shelf.agent:
                raise Refused(404, "the profile now has another agent; send the task again")
            outcome = await self._turns.turn(
                shelf.profile, _conversation(progress.task), words, progress.follower
            )
            return await asyncio.to_thread(_after, shelf, progress, words, outcome)
        except Exception as error:
            why = [Part(str(refusal_of(error)))]
            if len(kept.task.history) > 1 and not progress.has_begun:  # so its session still waits
                return Kept(
                    shelf, in_state(kept.task, State.INPUT_REQUIRED, why), None, kept.request
                )
            return Kept(shelf, in_state(progress.task, State.FAILED, why))

    async def _end(self, kept: Kept, progress: Progress) -> None:
        async def end() -> None:
            async with self._changing:
                await self._save(kept)
                del self._active[kept.shelf, kept.task.id]
                progress.finish(kept.task)

        await to_the_end(end())

    async def _kept(self, shelf: Shelf, task: str) -> Kept:
        if kept := await asyncio.to_thread(self.store.find, shelf, task):
            return kept
        raise RpcError(Code.TASK_NOT_FOUND, "this profile has no such task, or has it no longer")

    async def _save(self, kept: Kept) -> None:
        await asyncio.to_thread(self.store.save, kept)


async def ending_of(progress: Progress) -> Task:
    """Waits until it has ended or needs input. It goes on if its waiter is cancelled."""
    await asyncio.wait([progress.work])
    if not progress.task.status.state.is_active:
        return progress.task
    if not progress.work.cancelled():
        progress.work.result()
    raise RpcError(
        Code.INTERNAL_ERROR,
        f"the server is stopping; task {progress.task.id} goes on once it is back",
    )


def _read(message: Message, speaker: Speaker) -> tuple[Words, str]:
    """Also the id of the task that it would begin, which is the same if it is sent again."""
    words = words_of(message, speaker)
    return words, _TASK.digest(msgspec.json.encode((speaker.by, message)))[:16].hex()


def _new_task(identifier: str, context: str | None) -> Task:
    status = TaskStatus(State.SUBMITTED, datetime.now(UTC))
    return Task(identifier, context or secrets.token_hex(16), status)


def _conversation(task: Task) -> str:
    return f"a2a:{task.context_id}"


def _after(shelf: Shelf, progress: Progress, words: Words, outcome: Outcome) -> Kept:
    """It blocks."""
    task, parts, request = progress.task, [Part(outcome.said)], None
    artifacts = list(artifacts_of(outcome.files))
    status, waiting = outcome.status, outcome.waiting
    if words.text == SHOW and not words.is_literal:
        is_question = waiting and waiting.call.tool == ASK_PERSON
        status = Status.ASKS if is_question else Status.NEEDS_APPROVAL if waiting else Status.DONE
    if status is Status.DONE:
        state, parts = State.COMPLETED, []
        artifacts.insert(0, answer_artifact(outcome.said))
    elif progress.is_cancelled:
        state = State.CANCELED
    elif status is Status.NEEDS_APPROVAL:
        state, request = State.INPUT_REQUIRED, waiting.request if waiting else ""
        parts += [Part(data=msgspec.to_builtins(WaitingView.of(waiting)))] if waiting else []
    elif status is Status.ASKS:
        state = State.INPUT_REQUIRED
    else:
        state = State.FAILED if status else State.REJECTED
    task = replace(in_state(task, state, parts), artifacts=(*task.artifacts, *artifacts))
    if state is State.INPUT_REQUIRED and task.status.message:
        task = replace(task, history=(*task.history, task.status.message))
    return Kept(shelf, task, request=request)
