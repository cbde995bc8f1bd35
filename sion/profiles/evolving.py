"""A profile's instructions as the subject of the search that improves skills."""

from collections.abc import Callable, Hashable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sion.agent.tools import Tool
from sion.profiles.store import Profile
from sion.skills.evaluation.evaluator import Evaluator, Sponsor, open_evaluator
from sion.skills.evaluation.reports import Report
from sion.skills.evaluation.sets import EvalSet
from sion.skills.evolution.subjects import Dropped, proposing_tool
from sion.skills.sources import own_skills
from sion.store.files import write_file

INSTRUCTIONS_BYTES_MAX = 4 << 10


def open_evaluator_for(
    profile: Profile, notice: Callable[[str], None]
) -> AbstractAsyncContextManager[Evaluator]:
    sponsor = Sponsor(profile.lineage or (profile.agent,), profile.wallet, profile.name)
    return open_evaluator(profile.settings, notice, sponsor)


@dataclass(frozen=True)
class InstructionsSubject:
    profile: Profile
    evaluator: Evaluator

    @property
    def original(self) -> str:
        return self.profile.settings.instructions or ""

    @property
    def tool(self) -> Tool:
        text = f"All of them, in at most {INSTRUCTIONS_BYTES_MAX} bytes."
        return proposing_tool(
            "propose_instructions",
            "Propose new instructions for the agent. They follow its fixed system prompt.",
            {},
            instructions={"type": "string", "description": text},
        )

    def shown(self, version: str) -> str:
        return f"=== The agent's instructions\n{version or '(none yet)'}"

    def varied(self, parent: str, proposal: Mapping[str, Any]) -> str:
        text = self.evaluator.redact(proposal["instructions"].replace("\r\n", "\n").strip())
        if not text or "\0" in text:
            raise Dropped("text", "its instructions are empty, or are no text")
        if (size := self.size(text)) > INSTRUCTIONS_BYTES_MAX:
            raise Dropped("size", f"it is {size} bytes, and may be {INSTRUCTIONS_BYTES_MAX}")
        return text

    def identity(self, version: str) -> Hashable:
        return version.strip()

    def size(self, version: str) -> int:
        return len(version.encode())

    async def evaluate(self, version: str, evals: EvalSet) -> Report:
        folders = [*map(Path, self.profile.settings.skills), own_skills(self.profile.agent)]
        return await self.evaluator.evaluate(evals, folders, version or None)

    def keep(self, version: str, folder: Path) -> Path:
        write_file(path := folder / f"{self.profile.name}.txt", f"{version}\n".encode())
        return path
