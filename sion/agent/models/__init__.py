"""What the loop needs of a model. Each provider is a module here, imported when it is named."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from sion.agent.messages import Message, Reply
from sion.agent.tools import Tool
from sion.errors import SionError

# A spec's prefix, and the module whose `open_model` takes the rest.
_PROVIDERS = {"script": "scripted"}


@dataclass(frozen=True)
class Prompt:
    """Each call in `messages` is followed by its result."""

    system: str
    messages: Sequence[Message]
    tools: Sequence[Tool]


class Model(Protocol):
    """Holds nothing of a session, so one model can serve many."""

    @property
    def spec(self) -> str | None:
        """What opens it again in another process, if anything can."""

    async def reply(self, prompt: Prompt) -> Reply: ...


def open_model(spec: str) -> Model:
    """From `provider:model`. It may read files."""
    provider, _, name = spec.strip().partition(":")
    if provider not in _PROVIDERS or not name:
        raise SionError(
            f"{spec[:200]!r} names no model that sion has; write PROVIDER:MODEL, as in "
            f"script:FILE (providers: {', '.join(_PROVIDERS)})"
        )
    model: Model = importlib.import_module(f"{__name__}.{_PROVIDERS[provider]}").open_model(name)
    return model
