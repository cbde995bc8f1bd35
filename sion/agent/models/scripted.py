"""A model that follows a script, for demonstrations and tests."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Self

from sion.agent.messages import Call, Message, Reply, Usage
from sion.agent.models import Prompt, TextListener
from sion.agent.models.scripts import Step, parse_script, read_script

END_OF_SCRIPT = "(end of script)"

_PREFIX = "script:"


class ScriptedModel:
    """`entries` is a script as Python data: the list that its JSON would decode to."""

    def __init__(
        self,
        entries: object,
        *,
        source: str = "the script",
        sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> None:
        self.name = _PREFIX
        self.spec: str | None = None
        self._steps = parse_script(entries, source)
        self._sleep = sleep

    @classmethod
    def from_file(cls, path: Path) -> Self:
        model = cls(read_script(path), source=f"the script {path}")
        model.name = model.spec = f"{_PREFIX}{path.absolute()}"
        return model

    async def reply(self, prompt: Prompt, on_text: TextListener | None = None) -> Reply:
        replies = (each for each in reversed(prompt.messages) if isinstance(each, Reply))
        states = (reply.model_state for reply in replies if reply.model == self.name)
        cursor = int(next(filter(None, states), 0))
        if prompt.taken_back and prompt.taken_back.model == self.name:
            cursor = max(cursor, int(prompt.taken_back.model_state or 0))

        @cache
        def seen() -> str:
            texts = (text for message in prompt.messages for text in _texts(message))
            return "\n".join((prompt.system, *texts)).casefold()

        for number in range(cursor + 1, len(self._steps) + 1):
            if (step := self._steps[number - 1]).applies(seen):
                return await self._perform(step, number, on_text)
        return await self._perform(Step(None, None, say=END_OF_SCRIPT), len(self._steps), on_text)

    async def close(self) -> None:
        """It holds nothing."""

    async def _perform(self, step: Step, number: int, on_text: TextListener | None) -> Reply:
        for piece in re.findall(r"\s*\S+\s*", step.say) if step.pace_ms else [step.say]:
            if step.pace_ms:
                await self._sleep(step.pace_ms / 1000)
            if on_text and piece:
                on_text(piece)
        calls = tuple(
            Call.parse(f"call-{number}-{place}", tool, arguments)
            for place, (tool, arguments) in enumerate(step.calls, 1)
        )
        return Reply(step.say, calls, self.name, str(number), Usage())


def is_script(name: str) -> bool:
    return name.startswith(_PREFIX)


def with_absolute_path(spec: str) -> str:
    """A spec that opens the same model from any folder."""
    prefix, _, name = spec.partition(":")
    return f"{_PREFIX}{_path(name)}" if is_script(f"{prefix.lower()}:") and name else spec


def open_model(name: str) -> ScriptedModel:
    return ScriptedModel.from_file(_path(name))


def _path(name: str) -> Path:
    # A shell leaves the tilde in script:~/file alone.
    return Path(os.path.expanduser(name)).absolute()


def _texts(message: Message) -> Iterator[str]:
    yield message.text
    if isinstance(message, Reply):
        yield from (call.text for call in message.calls)
