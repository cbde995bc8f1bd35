"""The Pareto front: the versions that no other matches in every case and in size."""

from collections import Counter
from typing import Generic

from sion.skills.evolution.subjects import Candidate, V


class Front(Generic[V]):
    def __init__(self, original: Candidate[V]) -> None:
        self.members = [original]
        self._draws: Counter[int] = Counter()

    @property
    def best(self) -> Candidate[V]:
        return min(self.members, key=_rank)

    def add(self, candidate: Candidate[V]) -> Candidate[V] | None:
        """Returns the member that keeps it out, if one does."""
        if rival := next((each for each in self.members if _covers(each, candidate)), None):
            return rival
        self.members = [*(each for each in self.members if not _covers(candidate, each)), candidate]
        return None

    def draw(self) -> Candidate[V]:
        """The best of those least often drawn: each gets its turn, and a search can be repeated."""
        parent = min(self.members, key=lambda each: (self._draws[each.generation], _rank(each)))
        self._draws[parent.generation] += 1
        return parent


def _covers(one: Candidate[V], other: Candidate[V]) -> bool:
    return one.report.passed >= other.report.passed and one.size <= other.size


def _rank(candidate: Candidate[V]) -> tuple[int, int, int]:
    return -len(candidate.report.passed), candidate.size, candidate.generation
