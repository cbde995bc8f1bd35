"""What the log says of a finished session, and holding its transcript to that."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec
from msgspec import Struct

from sion.agent.messages import Reply
from sion.agent.record import SessionRecord
from sion.agent.sessions import Session
from sion.agent.trace import trajectory_digest
from sion.memory.atoms import SEARCHED, Atom, Origin
from sion.memory.contents import Contents
from sion.text import clipped

EPISODE, RELATION = "episode", "outcome"
TASK_LENGTH_MAX = 600
RESULT_LENGTH_MAX = 1000


class Trajectory(Struct, frozen=True, omit_defaults=True):
    """An episode's details."""

    outcome: str
    messages: int
    digest: str
    altered: bool = False
    """The transcript no longer fitted an earlier episode when this one was written."""

    def fits(self, session: Session) -> bool:
        """However the session has gone on since. It blocks."""
        is_there = not self.altered and self.messages <= len(session.messages)
        return is_there and self.digest == trajectory_digest(session, self.messages, self.outcome)


class Episode(NamedTuple):
    number: int
    origin: Origin
    trajectory: Trajectory


def subject_of(session: str) -> str:
    return f"session-{session}"


def origin_of(record: SessionRecord, now_seconds: float) -> Origin:
    """Of what a session writes."""
    marks = record.marks
    return Origin("agent", now_seconds, record.id, marks.ever_outside, marks.confidential)


def result_of(session: Session) -> str:
    return clipped(session.record.why or session.last_said, RESULT_LENGTH_MAX)


def latest(contents: Contents, session: str) -> Episode | None:
    """Also one that was forgotten, but none that was remembered by hand."""
    return latest_among(contents, contents.about(subject_of(session), RELATION))


def latest_among(contents: Contents, numbers: Iterable[int]) -> Episode | None:
    for number, atom in contents.kept(sorted(numbers, reverse=True)):
        if atom.kind == EPISODE and "digest" in atom.details:
            return Episode(number, atom.origin, msgspec.convert(atom.details, Trajectory))
    return None


def trajectory_of(session: Session, before: Episode | None) -> Trajectory:
    """It blocks."""
    count, outcome = len(session.messages), session.record.status.value
    # A result that is still to come may take its place before those of its turn that are there.
    while session.unanswered and not isinstance(session.messages[count - 1], Reply):
        count -= 1
    altered = before is not None and not before.trajectory.fits(session)
    return Trajectory(outcome, count, trajectory_digest(session, count, outcome), altered)


def append(contents: Contents, session: Session, trajectory: Trajectory, origin: Origin) -> None:
    """In place of the session's earlier one, if it has gone on since."""
    record = session.record
    before = latest(contents, record.id)
    if before and before.trajectory.digest == trajectory.digest:
        return
    result = result_of(session)
    value = f"{clipped(record.task, TASK_LENGTH_MAX)} → {trajectory.outcome}"
    value += f": {result}" * bool(result)
    details = msgspec.to_builtins(trajectory)
    atom = Atom(EPISODE, subject_of(record.id), RELATION, value, origin, details=details)
    revises = [before.number] if before and not contents.revisions(before.number) else []
    contents.append(atom, [SEARCHED], revises=revises)
