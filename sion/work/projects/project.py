"""What is kept of a project. Amounts are micro-USD."""

from enum import StrEnum
from typing import Literal

from msgspec import Struct

from sion.client.sentences.phrases import usd
from sion.errors import SionError
from sion.profiles.store import checked_name
from sion.text import checked_text, clipped
from sion.work.delivery import Delivery

DUTY = "project"
LINE_LENGTH_MAX = 1000

Kind = Literal["note", "payment", "milestone", "session", "decision", "state"]


class State(StrEnum):
    ACTIVE = "active"
    PAUSED = "paused"
    DONE = "done"
    STOPPED = "stopped"


class Entry(Struct, frozen=True):
    at_seconds: float
    kind: Kind
    what: str
    by: str
    spent: int = 0
    outside: str | None = None
    """What a stranger wrote that its author had read."""
    confidential: str | None = None


class Hold(Struct, frozen=True):
    """A payment that is counted, and not yet known to be made."""

    session: str
    call_key: str
    attempt: str
    """Tells it from a later try of the same call."""
    entry: Entry
    """What the log gets if it was made."""


class Milestone(Struct):
    what: str
    reached_seconds: float | None = None


class Report(Struct, frozen=True):
    delivery: Delivery
    through: int
    """How many entries the log had been given when it was made."""
    next_seconds: float | None


class Project(Struct, kw_only=True):
    profile: str
    name: str
    goal: str
    budget: int
    started_seconds: float
    ends_seconds: float | None = None
    check_in_seconds: float
    works_at_check_in: bool = False
    target: str | None = None
    milestones: list[Milestone] = []
    state: State = State.ACTIVE

    spent: int = 0
    holds: list[Hold] = []
    sessions: int = 0
    entries: int = 0
    """Of all time. The log keeps only the newest."""

    next_seconds: float | None = None
    """Of the next check-in. None once a report has told of the end."""
    worked_for_seconds: float | None = None
    """The latest check-in for which work was begun."""
    sending: Report | None = None
    reported: int = 0
    """How many entries the reports that were sent cover."""
    reported_seconds: float | None = None
    report_error: str | None = None

    @property
    def key(self) -> str:
        return f"{self.profile}/{self.name}"

    @property
    def held(self) -> int:
        return sum(hold.entry.spent for hold in self.holds)

    @property
    def left(self) -> int:
        return self.budget - self.spent - self.held

    @property
    def to_reach(self) -> list[str]:
        return [each.what for each in self.milestones if each.reached_seconds is None]

    def command(self, verb: str) -> str:
        return f"sion agent project {verb} {self.profile} {self.name}"

    def has_ended(self, now: float) -> bool:
        return self.ends_seconds is not None and now >= self.ends_seconds

    def is_due(self, now: float) -> bool:
        coming = self.next_seconds
        return self.state is State.ACTIVE and coming is not None and coming <= now

    def check_in_after(self, now: float) -> float:
        """Check-ins keep to whole intervals from the start, and the end has one of its own."""
        passed = max(0, now - self.started_seconds) // self.check_in_seconds
        coming = self.started_seconds + (passed + 1) * self.check_in_seconds
        ends = self.ends_seconds
        return min(coming, ends) if ends is not None and now < ends else coming

    def why_halted(self, now: float) -> str | None:
        """What keeps it from work, money aside."""
        if self.state is State.PAUSED:
            return f"project {self.key} is paused until `{self.command('resume')}`"
        if self.state is not State.ACTIVE:
            return f"project {self.key} is {self.state}"
        return f"project {self.key} has run past its end" if self.has_ended(now) else None

    def why_closed(self, now: float) -> str | None:
        """What keeps it from more work. One that never had money is not spent."""
        if (why := self.why_halted(now)) or self.left or not self.budget:
            return why
        doubt = f", counting {usd(self.held)} whose outcome is unknown" if self.held else ""
        return f"project {self.key} has spent its budget of {usd(self.budget)}{doubt}"

    def check_room(self, amount: int) -> None:
        if amount > self.left:
            raise SionError(
                f"project {self.key} has {usd(self.left)} left of its budget, "
                f"which does not hold {usd(amount)}"
            )

    def milestone(self, what: str) -> Milestone:
        for each in self.milestones:
            if each.what.casefold() == " ".join(what.split()).casefold():
                return each
        advice = f"still to reach: {'; '.join(self.to_reach)}" if self.to_reach else "use a note"
        raise SionError(f"project {self.key} has no milestone {clipped(what, 80)!r}; {advice}")


def key_of(profile: str, name: str) -> str:
    return f"{checked_name(profile)}/{checked_name(name, 'project')}"


def checked_line(text: str, what: str) -> str:
    """On one line, so that no part of it can pass for another entry."""
    line = " ".join(checked_text(text, what).split())
    if len(line) > LINE_LENGTH_MAX:
        raise SionError(f"{what} has {len(line)} characters; shorten it to {LINE_LENGTH_MAX}")
    return line
