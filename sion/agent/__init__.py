"""The agent runtime: a model works on a task through tools, within its autonomy and its charter."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sion.agent.answers import Approve, Decline, Say
    from sion.agent.conversation import Audience, Conversation
    from sion.agent.events import Event, transcript_line
    from sion.agent.models import Model, open_model
    from sion.agent.models.scripted import ScriptedModel
    from sion.agent.policy import Level
    from sion.agent.record import SessionRecord, Status
    from sion.agent.runtime import Runtime, open_runtime
    from sion.agent.settings import Settings

__all__ = [
    "Approve",
    "Audience",
    "Conversation",
    "Decline",
    "Event",
    "Level",
    "Model",
    "Runtime",
    "Say",
    "ScriptedModel",
    "SessionRecord",
    "Settings",
    "Status",
    "open_model",
    "open_runtime",
    "transcript_line",
]

_HOMES = {
    "answers": ("Approve", "Decline", "Say"),
    "conversation": ("Audience", "Conversation"),
    "events": ("Event", "transcript_line"),
    "models": ("Model", "open_model"),
    "models.scripted": ("ScriptedModel",),
    "policy": ("Level",),
    "record": ("SessionRecord", "Status"),
    "runtime": ("Runtime", "open_runtime"),
    "settings": ("Settings",),
}


def __getattr__(name: str) -> object:
    # Loaded on first use, so that one small module from here does not cost the whole runtime.
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
