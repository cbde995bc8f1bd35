"""What the bill holds."""

import operator
from dataclasses import dataclass
from datetime import date
from typing import Self

from msgspec import Struct
from msgspec.structs import astuple

from sion.agent.billing.budgets import Period


class Payer(Struct, frozen=True):
    """Whom a call counts against. Ids are hex, and amounts micro-USD."""

    agents: tuple[str, ...]
    """The agent's own id, and then those above it. The budgets of each one apply."""
    wallet: str
    session: str
    run: str
    """A subagent shares its parent's, and its `run_budget`."""
    run_budget: int | None = None
    profile: str | None = None
    sessions_above: tuple[str, ...] = ()
    """A subagent's calls are also part of what these sessions cost."""


class Tally(Struct, frozen=True, omit_defaults=True):
    """The sum of some calls."""

    calls: int = 0
    cost: int = 0
    estimated_calls: int = 0
    """Those whose tokens nobody reported. They count at their worst case."""
    estimated_cost: int = 0
    unpriced_calls: int = 0
    """Those to a model of unknown price. They add nothing to the cost."""
    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(operator.add, astuple(self), astuple(other)))

    def __sub__(self, other: Self) -> Self:
        return type(self)(*map(operator.sub, astuple(self), astuple(other)))


class Line(Struct, frozen=True):
    """One day's calls that are alike in all of this."""

    day: date
    agents: tuple[str, ...]
    profile: str | None
    session: str
    model: str
    purpose: str
    tally: Tally = Tally()


@dataclass(frozen=True)
class Standing:
    """A budget, and what its present period has used. A run's belongs to no agent."""

    agent: str | None
    period: Period
    budget: int
    used: int
    """With what calls under way have reserved."""
    resets: date | None

    @property
    def left(self) -> int:
        return max(0, self.budget - self.used)
