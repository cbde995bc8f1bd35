"""What the search needs of the thing that it improves."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from sion.agent.messages import Call
from sion.agent.policy import Effect
from sion.agent.tools import Tool, object_schema
from sion.skills.evaluation.reports import Report
from sion.skills.evaluation.sets import EvalSet

V = TypeVar("V")


class Dropped(Exception):
    """A variant did not pass a gate."""

    def __init__(self, gate: str, reason: str) -> None:
        super().__init__(reason)
        self.gate = gate


def proposing_tool(
    name: str, description: str, optional: Mapping[str, Any], **required: Mapping[str, Any]
) -> Tool:
    """Only its schema serves: the search takes a call's input, and runs nothing."""

    async def run(call: Call) -> str:
        return "proposed"

    why = {"type": "string", "description": "What went wrong, and how this mends it."}
    return Tool(name, description, object_schema(optional, **required, why=why), Effect.READ, run)


class Subject(Protocol[V]):
    @property
    def original(self) -> V: ...

    @property
    def tool(self) -> Tool:
        """With which the mutator proposes a variant."""

    def shown(self, version: V) -> str:
        """For the mutator."""

    def varied(self, parent: V, proposal: Mapping[str, Any]) -> V:
        """Raises Dropped."""

    def identity(self, version: V) -> Hashable:
        """Equal for versions that say the same."""

    def size(self, version: V) -> int:
        """In bytes."""

    async def evaluate(self, version: V, evals: EvalSet) -> Report: ...

    def keep(self, version: V, folder: Path) -> Path:
        """Writes it into an empty folder. Returns its path."""


@dataclass(frozen=True)
class Candidate(Generic[V]):
    generation: int
    """0 for the original."""
    version: V
    size: int
    report: Report

    @property
    def name(self) -> str:
        return f"variant {self.generation}" if self.generation else "the original"

    @property
    def figures(self) -> str:
        return f"{self.report.score}, {self.size} bytes"
