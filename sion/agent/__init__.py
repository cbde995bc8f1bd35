"""The agent runtime: a model works on a task through tools, within its autonomy and its charter."""

from sion.agent.events import Event, transcript_line
from sion.agent.models import Model, open_model
from sion.agent.models.scripted import ScriptedModel
from sion.agent.policy import Level
from sion.agent.runtime import Approve, Decline, Runtime, Say, open_runtime
from sion.agent.sessions import SessionRecord, Status

__all__ = [
    "Approve",
    "Decline",
    "Event",
    "Level",
    "Model",
    "Runtime",
    "Say",
    "ScriptedModel",
    "SessionRecord",
    "Status",
    "open_model",
    "open_runtime",
    "transcript_line",
]
