"""The checks that a call passes before the journal and the policy see it."""

from collections.abc import Mapping, Sequence
from textwrap import shorten

from jsonschema import Draft202012Validator
from jsonschema.exceptions import ValidationError, best_match

from sion.agent.messages import Call, CallResult, Message, PersonMessage, Reply
from sion.agent.sessions import Session
from sion.agent.tools import CallFailed, Toolset, WrappedToolset

FAILURES_MAX = 2
_COMPLAINT_LENGTH_MAX = 200


class InputCheckedToolset(WrappedToolset):
    """Lets through only calls to a tool that exists, with input that fits its schema."""

    def __init__(self, inner: Toolset) -> None:
        super().__init__(inner)
        self._validators = {
            name: Draft202012Validator(tool.schema) for name, tool in self.tools.items()
        }

    async def call(self, call: Call) -> str:
        if call.tool not in self.tools:
            names = ", ".join(sorted(self.tools))
            raise CallFailed(f"there is no tool named {call.tool[:80]!r}; the tools are {names}")
        if call.unreadable is not None:
            raise CallFailed("bad input: it is cut off or is not a JSON object; send it whole")
        if error := best_match(self._validators[call.tool].iter_errors(call.input)):
            raise CallFailed(f"bad input: {_complaint(error)}")
        return await self.inner.call(call)


class FailureBlockingToolset(WrappedToolset):
    """Blocks a call that keeps failing, until a person writes: they may have mended its cause."""

    def __init__(self, inner: Toolset, session: Session) -> None:
        super().__init__(inner)
        self._session = session

    async def call(self, call: Call) -> str:
        if _failures(call, self._session.messages) >= FAILURES_MAX:
            raise CallFailed(
                "blocked: this call has failed twice with the same input; try another way, "
                "or say what stops you"
            )
        return await self.inner.call(call)


def _complaint(error: ValidationError) -> str:
    message = shorten(error.message, _COMPLAINT_LENGTH_MAX, placeholder=" …")
    if not error.path:
        return message
    place = ".".join(map(str, error.path))
    advice = error.schema.get("description") if isinstance(error.schema, Mapping) else None
    return f"{place}: {message}" + (f". {advice}" if advice else "")


def _failures(call: Call, messages: Sequence[Message]) -> int:
    text, count = call.text, 0
    failed_ids: set[str] = set()
    for message in reversed(messages):
        match message:
            case CallResult(call_id, "failed"):
                failed_ids.add(call_id)
            case Reply(calls=calls):
                count += sum(each.id in failed_ids and each.text == text for each in calls)
                failed_ids.clear()
            case PersonMessage():
                break
    return count
