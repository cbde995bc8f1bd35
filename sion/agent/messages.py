"""A session's conversation, in a form that belongs to no provider."""

import json
from typing import Any, Literal, Self

import msgspec
from msgspec import Struct

CallStatus = Literal["ok", "failed", "unknown", "not run"]


def compact_json(value: Any) -> str:
    """One spelling for equal values: sorted keys and no spaces."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


class Call(Struct, frozen=True, omit_defaults=True):
    id: str
    """Unique within its reply."""
    tool: str
    input: dict[str, Any]
    unreadable: str | None = None
    """Arguments that were no JSON object. `input` is then empty, so any provider takes it back."""

    @classmethod
    def parse(cls, id: str, tool: str, arguments: str) -> Self:
        """Cut-off arguments are never repaired: `{"amount":"1` may have been going to say 15."""
        try:
            return cls(id, tool, msgspec.json.decode(arguments.strip() or "{}", type=dict))
        except (msgspec.DecodeError, RecursionError):
            return cls(id, tool, {}, unreadable=arguments)

    @property
    def text(self) -> str:
        """Two calls are identical when this is."""
        return f"{self.tool} {self.unreadable or compact_json(self.input)}"


class PersonMessage(Struct, frozen=True, tag="person"):
    text: str


class Note(Struct, frozen=True, tag="note"):
    """The runtime's own word to the model. Providers send it in the person's role."""

    text: str


class Usage(Struct, frozen=True, omit_defaults=True):
    """Tokens, as the provider counted them. None is counted twice."""

    input: int = 0
    """Those that were neither read from a cache nor written to one."""
    output: int = 0
    """Reasoning included."""
    cache_read: int = 0
    cache_write: int = 0

    @property
    def total(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write


class Reply(Struct, frozen=True, tag="reply", omit_defaults=True):
    """One turn of the model. Without calls, it is the run's last."""

    text: str = ""
    calls: tuple[Call, ...] = ()
    model: str = ""
    """The name of the model that gave it."""
    model_state: str = ""
    """For that model's own later use, such as its reasoning or a script's cursor."""
    usage: Usage | None = None
    """None where the provider reported none."""
    cut_off: bool = False
    """It ended at the limit on an answer's tokens."""


class CallResult(Struct, frozen=True, tag="result", omit_defaults=True):
    call_id: str
    status: CallStatus
    text: str


Message = PersonMessage | Note | Reply | CallResult
