"""What a session is given to work with. Packages above this one supply most of it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from sion.agent.answers import Say
from sion.agent.loop import Verifier
from sion.agent.record import SessionRecord
from sion.agent.screening import Screen
from sion.agent.tools import Tool


@dataclass
class Equipment:
    tools: list[Tool] = field(default_factory=list)
    screens: list[Screen] = field(default_factory=list)
    verify: Verifier | None = None
    briefing: list[str] = field(default_factory=list)
    """Sentences for the system prompt."""
    before_step: list[Callable[[], Awaitable[None]]] = field(default_factory=list)
    """Before each model call and each tool call. It may stop the conversation."""
    news: Callable[[], Say | None] = lambda: None
    """What was said while the run went on, for the model's next turn."""
    after_run: list[Callable[[SessionRecord], Awaitable[None]]] = field(default_factory=list)
