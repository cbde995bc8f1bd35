"""What came of a set's cases."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sion.client.sentences.phrases import counted
from sion.skills.evaluation.sets import Case, EvalSet


@dataclass(frozen=True)
class CaseResult:
    case: Case
    failures: tuple[str, ...]
    """The checks that it failed, in words."""
    trace: dict[str, Any]
    """As `sion agent trace` gives it."""
    transcript: tuple[str, ...]
    """Its calls, their results and what the model said, as a run prints them."""

    @property
    def id(self) -> str:
        return self.case.id

    @property
    def passed(self) -> bool:
        return not self.failures

    def lines(self) -> Iterator[str]:
        yield f"{'pass' if self.passed else 'FAIL'}  {self.id}"
        yield from (f"      {failure}" for failure in self.failures)

    def as_json(self) -> dict[str, Any]:
        return {"case": self.id, "passed": self.passed, "failures": self.failures}

    def trajectory(self, evals: EvalSet) -> dict[str, Any]:
        return {"evals": evals.digest.hex(), **self.as_json(), **self.trace}


@dataclass(frozen=True)
class Report:
    evals: EvalSet
    results: tuple[CaseResult, ...]
    """In the set's order."""

    @property
    def passed(self) -> frozenset[str]:
        """The ids of the cases that did."""
        return frozenset(each.id for each in self.results if each.passed)

    @property
    def failed(self) -> list[CaseResult]:
        return [each for each in self.results if not each.passed]

    @property
    def score(self) -> str:
        return f"{len(self.passed)} of {counted(len(self.results), 'case')} passed"

    def lost_since(self, earlier: "Report") -> list[CaseResult]:
        passed_then = earlier.passed
        return [each for each in self.failed if each.id in passed_then]

    def lines(self) -> Iterator[str]:
        """A set and a model wrote parts of them, so print them with `print_line`."""
        for result in self.results:
            yield from result.lines()
        yield self.score

    def as_json(self) -> dict[str, Any]:
        return {
            "evals": self.evals.digest.hex(),
            "passed": len(self.passed),
            "total": len(self.results),
            "cases": [each.as_json() for each in self.results],
        }
