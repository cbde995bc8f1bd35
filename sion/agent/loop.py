"""One run: ask the model, run its calls, record, and emit events."""

import asyncio
from dataclasses import dataclass
from itertools import takewhile

from msgspec.structs import replace

from sion.agent.approval import NeedsApproval
from sion.agent.events import Answered, Asked, Called, Ended, Listener, Said
from sion.agent.messages import Call, CallResult, CallStatus, Reply
from sion.agent.models import Model, Prompt
from sion.agent.policy import Effect
from sion.agent.sessions import Session, Status
from sion.agent.tools import CallFailed, CallInDoubt, Toolset

TURNS_AT_START = 12
TURNS_FOR_PROGRESS = 4
TURNS_MAX_DEFAULT = 32


@dataclass(frozen=True)
class Loop:
    """The next step follows from the stored messages alone, so a run can start after any step."""

    session: Session
    model: Model
    toolset: Toolset
    emit: Listener

    async def run(self) -> None:
        session, turns, turns_allowed = self.session, 0, TURNS_AT_START
        while not self._model_has_finished():
            try:
                if await self._answer_calls():
                    turns_allowed += TURNS_FOR_PROGRESS
            except NeedsApproval as asking:
                return await self._wait_for_person(asking.request)
            if turns >= min(turns_allowed, session.record.turns_max):
                return await self._end(Status.OUT_OF_TURNS)
            await self._ask_model()
            turns += 1
        return await self._end(Status.DONE)

    def _model_has_finished(self) -> bool:
        last = self.session.messages[-1]
        return isinstance(last, Reply) and not last.calls

    async def _ask_model(self) -> None:
        session, tools = self.session, tuple(self.toolset.tools.values())
        prompt = Prompt(session.record.system, tuple(session.messages), tools)
        reply = await self.model.reply(prompt)
        await session.save(reply)
        if reply.text.strip():
            self.emit(Said(reply.text))

    async def _answer_calls(self) -> bool:
        """Whether any succeeded. Adjacent reads run together, and any other call alone."""
        statuses = set()
        while calls := self.session.unanswered:
            if reads := list(takewhile(self._is_read, calls)):
                tasks = [asyncio.create_task(self._result(call)) for call in reads]
                try:
                    for call, task in zip(reads, tasks, strict=True):
                        self.emit(Called(call))
                        statuses.add(await self._record(await task))
                finally:
                    for task in tasks:
                        task.cancel()
            else:
                self.emit(Called(calls[0]))
                statuses.add(await self._record(await self._result(calls[0])))
        return "ok" in statuses

    async def _record(self, result: CallResult) -> CallStatus:
        await self.session.save(result)
        self.emit(Answered(result))
        return result.status

    def _is_read(self, call: Call) -> bool:
        tool = self.toolset.tools.get(call.tool)
        return tool is not None and tool.effect is Effect.READ

    async def _result(self, call: Call) -> CallResult:
        try:
            return CallResult(call.id, "ok", await self.toolset.call(call))
        except CallFailed as failure:
            return CallResult(call.id, "failed", str(failure))
        except CallInDoubt as doubt:
            return CallResult(call.id, "unknown", f"outcome unknown: {doubt}")

    async def _wait_for_person(self, request: str) -> None:
        later = self.session.unanswered[1:]
        text = "not run: an earlier call of this turn waited for approval"
        results = [CallResult(call.id, "not run", text) for call in later]
        record = replace(self.session.record, status=Status.NEEDS_APPROVAL)
        await self.session.save(*results, record=record)
        self.emit(Asked(record, request))
        for call, result in zip(later, results, strict=True):
            self.emit(Called(call))
            self.emit(Answered(result))
        self.emit(Ended(record))

    async def _end(self, status: Status) -> None:
        await self.session.save(record=replace(self.session.record, status=status))
        self.emit(Ended(self.session.record))
