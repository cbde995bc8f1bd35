"""The search: draw a parent from the front, have it varied, and keep what passes the gates."""

import tempfile
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sion.errors import SionError
from sion.skills.bundles import skills_home
from sion.skills.evaluation.reports import CaseResult
from sion.skills.evaluation.sets import Case, EvalSet
from sion.skills.evolution.front import Front
from sion.skills.evolution.mutator import Mutator
from sion.skills.evolution.subjects import Candidate, Dropped, Subject, V
from sion.store.files import make_private_folder
from sion.text import clipped

GENERATIONS_DEFAULT = 3
GENERATIONS_MAX = 1000

_WHY_LENGTH_MAX = 300
_LOST_NAMED_MAX = 3


class Step(Struct, frozen=True):
    """What came of one generation."""

    generation: int
    parent: int
    why: str | None
    """The mutator's reason. None if it proposed nothing."""
    gate: str | None
    """The one that dropped it."""
    result: str


@dataclass
class Search(Generic[V]):
    subject: Subject[V]
    evals: EvalSet
    held_out: EvalSet | None
    mutator: Mutator
    say: Callable[[str], None]
    steps: list[Step] = field(default_factory=list, init=False)
    draft: Path | None = field(default=None, init=False)
    regressed: list[str] = field(default_factory=list, init=False)
    """The held-out cases that the original passes and the best does not."""
    _tried: set[Hashable] = field(default_factory=set, init=False)
    _history: list[str] = field(default_factory=list, init=False)

    async def run(self, generations: int) -> V | None:
        """The version that became the draft, if one did."""
        if self.held_out:
            _check_apart(self.evals, self.held_out)
        self._tried.add(self.subject.identity(self.subject.original))
        original = await self._candidate(0, self.subject.original)
        self.say(f"{original.name}: {original.figures}")
        for line in (line for result in original.report.failed for line in result.lines()):
            self.say(f"  {line}")
        self.front = front = Front(original)
        try:
            for generation in range(1, generations + 1):
                await self._generation(generation)
            if (best := front.best) is original:
                self.say("no draft: no variant is better than the original")
                return None
            self.say(f"the best is {best.name}: {best.figures}")
            if self.held_out and not await self._holds(best, self.held_out):
                return None
        except BaseException:  # Ctrl-C too. What has been paid for is kept.
            if front.best is not original:
                self._keep(front.best, unchecked=self.held_out is not None, cut_short=True)
            raise
        self._keep(best)
        return best.version

    def as_json(self) -> dict[str, Any]:
        return {
            "steps": self.steps,
            "front": [
                {"generation": each.generation, "bytes": each.size, **each.report.as_json()}
                for each in self.front.members
            ],
            "best": self.front.best.generation,
            "held_out_lost": self.regressed,
            "draft": self.draft and str(self.draft),
        }

    async def _generation(self, generation: int) -> None:
        subject, parent, why, gate = self.subject, self.front.draw(), None, None
        shown, result = subject.shown(parent.version), "the mutator proposed nothing"
        proposal = await self.mutator.propose(subject.tool, shown, parent.report, self._history)
        if proposal is not None:
            why = clipped(proposal["why"], _WHY_LENGTH_MAX)
            try:
                result = f"kept: {(await self._admitted(generation, parent, proposal)).figures}"
            except Dropped as drop:
                gate, result = drop.gate, f"dropped ({drop.gate}): {drop}"
        self.steps.append(Step(generation, parent.generation, why, gate, result))
        lines = f"variant {generation}, of {parent.name}" + f": {why}" * bool(why), f"  {result}"
        self._history.append("\n".join(lines))
        for line in lines:
            self.say(line)

    async def _admitted(
        self, generation: int, parent: Candidate[V], proposal: Mapping[str, Any]
    ) -> Candidate[V]:
        version = self.subject.varied(parent.version, proposal)
        if (identity := self.subject.identity(version)) in self._tried:
            raise Dropped("tried before", "it is the same as an earlier version")
        self._tried.add(identity)
        candidate = await self._candidate(generation, version)
        if lost := candidate.report.lost_since(parent.report):
            raise Dropped("lost a case", f"{parent.name} passed what it fails: {_named(lost)}")
        if rival := self.front.add(candidate):
            raise Dropped(
                "no better", f"{candidate.figures}; {rival.name} passes those and is no larger"
            )
        return candidate

    async def _candidate(self, generation: int, version: V) -> Candidate[V]:
        report = await self.subject.evaluate(version, self.evals)
        return Candidate(generation, version, self.subject.size(version), report)

    async def _holds(self, best: Candidate[V], held_out: EvalSet) -> bool:
        """Only the best is tried. Going on to the next would let these cases steer the choice."""
        before = await self.subject.evaluate(self.subject.original, held_out)
        after = await self.subject.evaluate(best.version, held_out)
        self.say(f"held out: {after.score}, and {len(before.passed)} with the original")
        if lost := after.lost_since(before):
            self.regressed = [each.id for each in lost]
            self.say(f"no draft: {best.name} loses held-out cases: {_named(lost)}")
        return not lost

    def _keep(self, best: Candidate[V], unchecked: bool = False, cut_short: bool = False) -> None:
        """Each has a new folder, since a person may have edited an earlier one."""
        make_private_folder(drafts := skills_home().absolute() / "drafts")
        folder = tempfile.mkdtemp(dir=drafts, prefix="unchecked-" * unchecked)
        self.draft = self.subject.keep(best.version, Path(folder))
        if cut_short:
            untried = ", untried on the held-out cases" * unchecked
            self.say(f"cut short; the best so far is {best.name}{untried}")
        self.say(f"{'unchecked' if unchecked else 'draft'} {self.draft}")


def _named(lost: list[CaseResult]) -> str:
    named = ", ".join(f"{each.id} ({each.failures[0]})" for each in lost[:_LOST_NAMED_MAX])
    return named + f" and {len(lost) - _LOST_NAMED_MAX} more" * (len(lost) > _LOST_NAMED_MAX)


def _check_apart(evals: EvalSet, held_out: EvalSet) -> None:
    def content(case: Case) -> bytes:
        return msgspec.json.encode(replace(case, id=""), order="sorted")

    seen = set(map(content, evals.cases))
    if shared := next((case for case in held_out.cases if content(case) in seen), None):
        raise SionError(
            f"the held-out case {shared.id!a} is the same as one in --evals, which the mutator "
            "sees; hold out other cases"
        )
