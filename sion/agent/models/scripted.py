"""A model that follows a script, for demonstrations and tests."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import Self

from sion.agent.messages import Call, Message, Reply
from sion.agent.models import Prompt
from sion.agent.models.scripts import Step, parse_script, read_script

END_OF_SCRIPT = "(end of script)"


class ScriptedModel:
    """`entries` is a script as Python data: the list that its JSON would decode to."""

    def __init__(
        self,
        entries: object,
        *,
        source: str = "the script",
        sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> None:
        self.spec: str | None = None
        self._steps = parse_script(entries, source)
        self._sleep = sleep

    @classmethod
    def from_file(cls, path: Path) -> Self:
        model = cls(read_script(path), source=f"the script {path}")
        model.spec = f"script:{path.absolute()}"
        return model

    async def reply(self, prompt: Prompt) -> Reply:
        replies = (each for each in reversed(prompt.messages) if isinstance(each, Reply))
        cursor = next((int(reply.model_state) for reply in replies), 0)
        texts = (text for message in prompt.messages for text in _texts(message))
        seen = "\n".join((prompt.system, *texts)).casefold()
        for number, step in enumerate(self._steps[cursor:], cursor + 1):
            if step.applies(seen):
                return await self._perform(step, number)
        return Reply(END_OF_SCRIPT, model_state=str(len(self._steps)))

    async def _perform(self, step: Step, number: int) -> Reply:
        if step.pace_ms:
            await self._sleep(step.pace_ms * len(step.say.split()) / 1000)
        calls = tuple(
            Call.parse(f"call-{number}-{place}", tool, arguments)
            for place, (tool, arguments) in enumerate(step.calls, 1)
        )
        return Reply(step.say, calls, model_state=str(number))


def open_model(name: str) -> ScriptedModel:
    # A shell leaves the tilde in script:~/file alone.
    return ScriptedModel.from_file(Path(os.path.expanduser(name)))


def _texts(message: Message) -> Iterator[str]:
    yield message.text
    if isinstance(message, Reply):
        yield from (call.text for call in message.calls)
