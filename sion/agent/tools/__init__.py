"""What a tool is. Each module beside this one makes a set of them."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from sion.agent.messages import Call
from sion.agent.policy import Effect


class CallFailed(Exception):
    """The call certainly had no effect. The model reads the message and goes on."""


class CallInDoubt(Exception):
    """The call may have had its effect. The model reads the message and goes on."""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: Mapping[str, Any]
    effect: Effect
    run: Callable[[Call], Awaitable[str]]
    reconcile: Callable[[bytes], Awaitable[str | None]] | None = None
    """Finds out what came of a call in doubt, from the evidence that it gave the journal.

    Returns its result, or None if it had no effect and never will, or raises CallInDoubt. A tool
    that has this must do nothing before `Journal.attach` has returned.
    """


def object_schema(**properties: Mapping[str, Any]) -> dict[str, Any]:
    """The JSON Schema of an input that has exactly these properties."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


class Toolset:
    def __init__(self, tools: Iterable[Tool]) -> None:
        self.tools = {tool.name: tool for tool in tools}

    async def call(self, call: Call) -> str:
        return await self.tools[call.tool].run(call)


class WrappedToolset(Toolset):
    """The same tools as `inner`, with a subclass's rule around each call."""

    def __init__(self, inner: Toolset) -> None:
        super().__init__(inner.tools.values())
        self.inner = inner
