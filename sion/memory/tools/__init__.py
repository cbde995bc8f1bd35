"""A session's tools for its memory. Each module beside this one makes a set of them."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from sion.agent import Conversation
from sion.agent.messages import Call
from sion.agent.policy import Effect
from sion.agent.tools import Output, Tool, failing_as
from sion.memory import episodes
from sion.memory.access import Memory
from sion.memory.atoms import Origin
from sion.memory.contents import FACTS, Contents
from sion.memory.wording import marked

ANSWER_LENGTH_MAX = 24_000
LINE_BYTES_MAX = 1000

Given = Mapping[str, Any]
Line = tuple[str, Origin | None]
Changed = tuple[str, Iterable[Origin]]
"""The name of what a call would alter or put out of force, and all who have written it."""

TEXT: Given = {"type": "string"}
TEXTS: Given = {"type": "array", "items": TEXT}

_DONE = b"call "


@dataclass(frozen=True)
class Desk:
    """What the tools of one session work with."""

    conversation: Conversation
    memory: Memory

    def reading(
        self, name: str, description: str, schema: Given, read: Callable[[Given], Awaitable[Output]]
    ) -> Tool:
        return Tool(name, description, schema, Effect.READ, lambda call: read(call.input))

    def writing(
        self,
        name: str,
        description: str,
        schema: Given,
        write: Callable[[Contents, Given, Origin], str],
        changed: Callable[[Contents, Given], Iterable[Changed]] = lambda contents, given: (),
    ) -> Tool:
        """A call's answer is stored with its atoms, so one that a crash left in doubt may run
        again. No erasure reaches that answer, so it must hold numbers and no remembered text."""

        async def run(call: Call) -> str:
            key = _DONE + self.conversation.sender.journal.key(call).encode()
            given = {field: self._redacted(value) for field, value in call.input.items()}
            origin = episodes.origin_of(self.conversation.record, self.memory.clock())

            def once(contents: Contents) -> str:
                if (answer := contents.tables.get(FACTS, key)) is None:
                    contents.tables.put(
                        FACTS, key, answer := write(contents, given, origin).encode()
                    )
                return answer.decode()

            with failing_as("nothing is written"):
                return await self.memory.change(once)

        async def why_held(call: Call) -> str | None:
            """Or a stranger could talk an agent out of what its colleagues told it."""
            own = episodes.origin_of(self.conversation.record, self.memory.clock())

            def guarded(contents: Contents) -> str | None:
                for what, origins in changed(contents, call.input):
                    if not all(each.outside or each.session == own.session for each in origins):
                        return f"it changes {what} after reading outside content ({own.outside})"
                return None

            with failing_as("nothing is written"):
                return own.outside and await self.memory.read(guarded)

        return Tool(
            name, description, schema, Effect.WRITE, run, idempotent=True, why_held=why_held
        )

    def _redacted(self, value: object) -> object:
        if isinstance(value, list):
            return list(map(self._redacted, value))
        return self.conversation.redact(value) if isinstance(value, str) else value


def answer(lines: Iterable[Line], otherwise: str = "nothing fits") -> Output:
    """With the marks of all that it shows."""
    shown = list(lines)
    text = "\n".join(line for line, _ in shown) or otherwise
    return marked(text, (origin for _, origin in shown if origin))
