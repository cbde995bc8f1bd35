"""The checks that a call passes before the journal and the policy see it, and the one on a run
that goes round in circles."""

from collections import deque
from collections.abc import Mapping
from difflib import get_close_matches
from textwrap import shorten
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import ValidationError, best_match
from jsonschema.validators import validator_for
from referencing import Registry

from sion.agent.messages import TOOLS_CALL, Call, CallResult
from sion.agent.notes import REPLAYED
from sion.agent.sessions import Session
from sion.agent.tools import CallFailed, Output, Toolset, WrappedToolset

FAILURES_MAX = 2
ROUNDS_TO_WARN = 3
ROUNDS_AFTER_WARNING = 2

_COMPLAINT_LENGTH_MAX = 200
_ROUNDS_KEPT = 1024


def misfit(value: object, schema: Mapping[str, Any]) -> ValidationError | None:
    try:
        # With a registry of its own, a reference in a schema fetches nothing.
        kind = validator_for(schema, default=Draft202012Validator)
        errors = kind(schema, registry=Registry()).iter_errors(value)  # type: ignore[arg-type]
        error: ValidationError | None = best_match(errors)
    except Exception:  # a model or a server wrote the schema, and a bad one can raise anything
        return ValidationError("it is nested too deeply, or its schema cannot be followed")
    return error


class InputCheckedToolset(WrappedToolset):
    """Lets through only calls to a tool that exists, with input that fits its schema."""

    async def admit(self, call: Call) -> Output | None:
        if call.tool not in self.tools:
            names = ", ".join(tool.name for tool in self.listed)
            unlisted = [name for name, tool in self.tools.items() if not tool.listed]
            if near := get_close_matches(call.tool[:80], unlisted):
                names += f", and through {TOOLS_CALL} {', '.join(near)} and others"
            raise CallFailed(f"there is no tool named {call.tool[:80]!r}; the tools are {names}")
        if call.unreadable is not None:
            raise CallFailed("bad input: it is cut off or is not a JSON object; send it whole")
        if error := misfit(call.input, self.tools[call.tool].schema):
            raise CallFailed(f"bad input: {_complaint(error)}")
        return await self.inner.admit(call)


class FailureBlockingToolset(WrappedToolset):
    """Blocks a call that keeps failing, until a person writes: they may have mended its cause."""

    def __init__(self, inner: Toolset, session: Session) -> None:
        super().__init__(inner)
        self._session = session

    async def admit(self, call: Call) -> Output | None:
        if self._session.failures[call.text] >= FAILURES_MAX:
            raise CallFailed(
                "blocked: this call has failed twice with the same input; try another way, "
                "or say what stops you"
            )
        return await self.inner.admit(call)


class Circling:
    """Watches one run for a call that repeats, or two that alternate, with the same results."""

    def __init__(self) -> None:
        self._seen: deque[int] = deque(maxlen=_ROUNDS_KEPT)
        self._warned_at: int | None = None

    def add(self, call: Call, result: CallResult) -> None:
        self._seen.appendleft(hash((call.text, result.text.removeprefix(f"{REPLAYED} "))))
        if self._rounds() < ROUNDS_TO_WARN:
            self._warned_at = None

    def take_warning(self) -> bool:
        """True once for each circle."""
        if self._warned_at is not None or (rounds := self._rounds()) < ROUNDS_TO_WARN:
            return False
        self._warned_at = rounds
        return True

    @property
    def is_stuck(self) -> bool:
        warned_at = self._warned_at
        return warned_at is not None and self._rounds() >= warned_at + ROUNDS_AFTER_WARNING

    def _rounds(self) -> int:
        seen = self._seen

        def length(period: int) -> int:
            breaks = (at for at in range(period, len(seen)) if seen[at] != seen[at - period])
            return next(breaks, len(seen))

        return max(length(1), length(2) // 2)


def _complaint(error: ValidationError) -> str:
    message = shorten(error.message, _COMPLAINT_LENGTH_MAX, placeholder=" …")
    if not error.path:
        return message
    place = ".".join(map(str, error.path))
    advice = error.schema.get("description") if isinstance(error.schema, Mapping) else None
    return f"{place}: {message}" + (f". {advice}" if advice else "")
