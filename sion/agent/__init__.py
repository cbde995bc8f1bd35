"""The agent runtime: a model works on a task through tools, within its autonomy and its charter."""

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
