"""The policy applied to a session's calls, and a person's decisions on those that it holds."""

from collections.abc import Callable

from sion.agent.journal import call_key
from sion.agent.messages import Call
from sion.agent.policy import Verdict, judge
from sion.agent.sessions import Decision, Session, SessionError, Status
from sion.agent.tools import CallFailed, Toolset, WrappedToolset

APPROVAL_SECONDS = 15 * 60
REQUEST_DIGITS = 8


class NeedsApproval(Exception):
    def __init__(self, request: str) -> None:
        super().__init__(request)
        self.request = request


class PolicyToolset(WrappedToolset):
    def __init__(self, inner: Toolset, session: Session, clock: Callable[[], float]) -> None:
        super().__init__(inner)
        self._session = session
        self._clock = clock

    async def call(self, call: Call) -> str:
        record, effect = self._session.record, self.tools[call.tool].effect
        verdict = judge(record.level, effect, tainted=False)
        if verdict is Verdict.REFUSE:
            raise CallFailed(f"not allowed: autonomy {record.level} refuses {effect} calls")
        key = call_key(record.id, call)
        if verdict is Verdict.ASK and not self._is_approved(key):
            raise NeedsApproval(key[:REQUEST_DIGITS])
        return await self.inner.call(call)

    def _is_approved(self, key: str) -> bool:
        """Asking ends its turn, so a key and a turn name one call. It stays approved through a
        crash, and the journal sees to it that it runs once."""
        return any(
            decision.approved
            and (decision.key, decision.turn) == (key, self._session.turn)
            and 0 <= self._clock() - decision.at_seconds <= APPROVAL_SECONDS
            for decision in self._session.record.decisions
        )


def decide(
    session: Session, request: str | None, *, approved: bool, by: str, at_seconds: float
) -> Decision:
    """The decision on the call that a session waits with. `request`, if given, must be its id."""
    record = session.record
    if record.status is not Status.NEEDS_APPROVAL:
        way_on = "--say TEXT" if record.status is Status.DONE else "no option"
        raise SessionError(
            f"session {record.id} is not waiting for approval; continue it with {way_on}"
        )
    key = call_key(record.id, session.unanswered[0])
    if request is not None and request.strip().lower() != key[:REQUEST_DIGITS]:
        raise SessionError(
            f"session {record.id} waits on request {key[:REQUEST_DIGITS]}, not {request[:40]!r}; "
            "continue it with no option to see that call"
        )
    return Decision(key, session.turn, approved, by, at_seconds)
