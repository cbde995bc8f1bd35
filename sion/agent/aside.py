"""A question of the runtime's own after a run's answer, which changes neither that nor its end."""

import asyncio
from collections.abc import Callable

from msgspec.structs import replace

from sion.agent.approval import NeedsPerson
from sion.agent.asking import Stopped
from sion.agent.calls import Calls
from sion.agent.messages import Call, Note
from sion.agent.notes import note
from sion.agent.policy import Effect
from sion.agent.sessions import Session
from sion.agent.tools import CallFailed, Output, Toolset, WrappedToolset
from sion.agent.turns import Turns
from sion.errors import SionError

TURNS_MAX = 4
REPLY_SECONDS_MAX = 180
"""Whoever waits for the run's end does not wait through a provider's whole outage."""


class AsideToolset(WrappedToolset):
    """It waits for no person, and reads nothing that would hold back the run's answer or what the
    session does next."""

    def __init__(self, inner: Toolset, session: Session, clock: Callable[[], float]) -> None:
        super().__init__(inner)
        self._session = session
        self._clock = clock

    async def admit(self, call: Call) -> Output | None:
        try:
            return await self.inner.admit(call)
        except NeedsPerson as asking:
            raise CallFailed(
                f"not allowed now: it would wait for a person, since {asking}"
            ) from None

    async def run(self, call: Call) -> Output:
        output, marks = await self.inner.run(call), self._session.record.marks
        taints = output.outside and not marks.taint(self._clock())
        confides = output.confidential and not marks.confidential
        if self.tools[call.tool].effect is Effect.READ and (taints or confides):
            raise CallFailed("not allowed now: reading it would mark this session")
        return output


async def ask_aside(turns: Turns, calls: Calls, about: str, question: str, turns_left: int) -> None:
    """The question is stored only with its first reply, so none is left hanging."""
    session, unasked = turns.session, [Note(note(question))]
    try:
        for _ in range(min(turns_left, TURNS_MAX)):
            await calls.before_step()
            if unasked:
                turns.notice(f"the model is asked {about}")
            async with asyncio.timeout(REPLY_SECONDS_MAX):
                reply = await turns.next_reply(*unasked)
            await session.save(*unasked, replace(reply, aside=True))
            unasked.clear()
            if reply.text.strip():
                turns.notice(f"it says: {reply.text.strip()}")
            if not reply.calls:
                return
            await calls.answer_all()
    except (SionError, TimeoutError) as error:
        if isinstance(error, Stopped) and session.unanswered:
            await calls.store(await calls.passed_over(session.unanswered, "the run was stopped"))
        turns.notice(f"the question {about} is dropped: {str(error) or 'no answer came in time'}")
