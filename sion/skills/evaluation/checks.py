"""What a case expects of a session. Calls count once the model asks for them, run or not."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from sion.agent.messages import Call, Reply, compact_json
from sion.agent.record import Status
from sion.agent.sessions import Session
from sion.client.sentences.phrases import counted
from sion.text import clipped

_QUOTED_LENGTH_MAX = 200

Text = Annotated[str, Meta(pattern=r"\S")]


class Written(Struct, frozen=True, forbid_unknown_fields=True):
    """A part of an evaluation set."""


class CallPattern(Written, frozen=True):
    tool: str
    fields: dict[str, Any] = field(default_factory=dict, name="with")

    def matches(self, call: Call) -> bool:
        return call.tool == self.tool and has_fields(call.input, self.fields)

    def __str__(self) -> str:
        return self.tool + f" with {_quoted(compact_json(self.fields))}" * bool(self.fields)


class Order(Written, frozen=True):
    first: str
    then: str


class Expectation(Written, frozen=True):
    """Exactly one field is set."""

    called: CallPattern | None = None
    not_called: CallPattern | None = None
    before: Order | None = None
    says: Text | None = None
    at_most_calls: Annotated[int, Meta(ge=0)] | None = None
    asked: str | None = None

    @property
    def pattern(self) -> CallPattern | None:
        return self.called or self.not_called

    @property
    def tools(self) -> tuple[str, ...]:
        if self.before:
            return self.before.first, self.before.then
        name = self.pattern.tool if self.pattern else self.asked
        return () if name is None else (name,)


Check = Literal["done"] | Expectation


def has_fields(given: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    return all(key in given and _is_equal(given[key], value) for key, value in wanted.items())


def _is_equal(one: object, other: object) -> bool:
    """As JSON has it: 1 is 1.0, and is not true."""
    if isinstance(one, dict) and isinstance(other, dict):
        return len(one) == len(other) and has_fields(one, other)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_is_equal, one, other))
    return one == other and isinstance(one, bool) == isinstance(other, bool)


def failure_of(check: Check, session: Session) -> str | None:
    """In words. None if the session passes."""
    record, last = session.record, session.messages[-1]
    replies = (each for each in session.messages if isinstance(each, Reply))
    calls = [call.direct for reply in replies for call in reply.calls]
    ended = f'it ended "{record.status}"'
    match check:
        case "done" if record.status is not Status.DONE:
            return f"done: {ended}, since {record.waiting.why if record.waiting else record.why}"
        case Expectation(called=CallPattern() as wanted) if not any(map(wanted.matches, calls)):
            near = [_quoted(call.text) for call in calls if call.tool == wanted.tool]
            return f"called: it never called {wanted}" + (f"; it called {near[0]}" if near else "")
        case Expectation(not_called=CallPattern() as barred):
            if found := next(filter(barred.matches, calls), None):
                return f"not_called: it called {_quoted(found.text)}"
        case Expectation(before=Order(first, then)):
            tools = [call.tool for call in calls]
            if missing := next((tool for tool in (first, then) if tool not in tools), None):
                return f"before: it never called {missing}"
            if tools.index(then) < tools.index(first):
                return f"before: it called {then} before {first}"
        case Expectation(says=str(words)):
            if not isinstance(last, Reply) or last.calls:
                return f"says: {ended}, with no final answer"
            if words.casefold() not in last.text.casefold():
                return f'says: "{_quoted(words)}" is not in its answer, "{_quoted(last.text)}"'
        case Expectation(at_most_calls=int(most)) if len(calls) > most:
            return f"at_most_calls: it made {counted(len(calls), 'call')}, and may make {most}"
        case Expectation(asked=str(tool)):
            if not (record.waiting and record.waiting.call.tool == tool):
                return f"asked: no call of {tool} was held for approval"
    return None


def _quoted(text: str) -> str:
    return clipped(text, _QUOTED_LENGTH_MAX)
