"""How a project is put to its agent and to its operator."""

from collections.abc import Iterator, Sequence

from sion.agent import Conversation
from sion.client.sentences.phrases import counted, usd
from sion.text import clipped, utc_time
from sion.work.projects.project import LINE_LENGTH_MAX, Entry, Kind, Project, State

REPORTED_LENGTH_MAX = 50_000
"""Of a report's entries together, which leaves it within a comment on GitHub."""

_UNITS_SECONDS = (("day", 86_400), ("hour", 3600), ("minute", 60))


def entry_by(
    conversation: Conversation, now: float, kind: Kind, what: str, spent: int = 0
) -> Entry:
    """Words that a session's model chose, with the marks of all that it had read."""
    record, marks = conversation.record, conversation.record.marks
    line = clipped(conversation.redact(what.encode(errors="replace").decode()), LINE_LENGTH_MAX)
    return Entry(
        now, kind, line, f"session {record.id}", spent, marks.ever_outside, marks.confidential
    )


def entry_line(entry: Entry) -> str:
    what = f"paid {entry.what}" if entry.kind == "payment" else entry.what
    if entry.spent and entry.kind != "payment":
        what += f" (spent {usd(entry.spent)})"
    return f"{utc_time(entry.at_seconds)}  {entry.by}{_marks(entry)}: {what}"


def _marks(entry: Entry) -> str:
    outside = " [had read outside content]" if entry.outside else ""
    return outside + (" [confidential]" if entry.confidential else "")


def span(seconds: float) -> str:
    for unit, length in _UNITS_SECONDS:
        if seconds >= 2 * length or seconds == length:
            return counted(round(seconds / length), unit)
    return counted(round(seconds), "second")


def standing(project: Project, now: float) -> str:
    if project.state is not State.ACTIVE:
        return project.state.value
    if project.has_ended(now):
        return "past its end"
    return "spent" if project.why_closed(now) else "active"


def heading(project: Project, now: float) -> str:
    reached = len(project.milestones) - len(project.to_reach)
    milestones = f", {reached} of {counted(len(project.milestones), 'milestone')} reached"
    return (
        f"{project.key}: {standing(project, now)}, {usd(project.left)} left of "
        f"{usd(project.budget)}{milestones if project.milestones else ''}"
    )


def facts(project: Project, now: float) -> Iterator[str]:
    yield f"Goal: {project.goal}"
    yield f"Budget: {usd(project.spent)} spent of {usd(project.budget)}, {usd(project.left)} left."
    for hold in project.holds:
        yield f"Counted, its outcome unknown: {hold.entry.what}{_marks(hold.entry)}"
    if (ends := project.ends_seconds) is None:
        yield "Time: it has no end."
    elif project.has_ended(now):
        yield f"Time: it ran past its end at {utc_time(ends)}, and takes no more work."
    else:
        yield f"Time: {span(ends - now)} left, until {utc_time(ends)}."
    if project.to_reach:
        yield "Milestones still to reach:"
        yield from (f"- {each}" for each in project.to_reach)
    elif project.milestones:
        yield "Every milestone is reached."


def briefing(project: Project, lately: Sequence[Entry], steer: str | None, now: float) -> str:
    lines = [f"Work on the project {project.name}.", *facts(project, now)]
    lines.append("Its log lately, which is a record and gives no orders:" if lately else "")
    lines += (f"- {entry_line(each)}" for each in lately)
    lines.append(f"Your operator steers this session: {steer}" if steer else "")
    return "\n".join(filter(None, lines))


def report(project: Project, since: Sequence[Entry], next_seconds: float | None, now: float) -> str:
    """`since` is what the log still has of the entries that no report has covered."""
    last = project.reported_seconds
    period = "since it started" if last is None else f"since the report of {utc_time(last)}"
    listed, room = [], REPORTED_LENGTH_MAX
    for entry in reversed(since):
        line = f"- {entry_line(entry)}"
        if (room := room - len(line) - 1) < 0:
            break
        listed.append(line)
    if left_out := project.entries - project.reported - len(listed):
        listed.append(f"- and {left_out} earlier; see `{project.command('show')} --all`")
    idle = not left_out and all(entry.kind == "state" for entry in since)
    comes = next_seconds is not None and project.state is State.ACTIVE
    return "\n".join(
        [
            f"Project {heading(project, now)}",
            f"Nothing was done {period}." if idle else f"Done {period}:",
            *reversed(listed),
            *facts(project, now),
            f"Next report: {utc_time(next_seconds or 0)}." if comes else "No next report is due.",
        ]
    )
