"""The commands that only read. Their answers are plain text, and name nothing of this machine."""

import asyncio
from collections.abc import Mapping
from pathlib import PurePath

from sion.agent.billing.budgets import format_budget
from sion.agent.messages import Reply
from sion.agent.models.scripted import is_script
from sion.chat.commands import Command, summaries
from sion.chat.exchange import Refused
from sion.chat.seat import Seat, record_of
from sion.client import NodeUnreachable
from sion.ledger.money import format_usd
from sion.memory.account import load_account
from sion.text import utc_time

Told = list[str] | dict[str, str]
"""Lines, or a value for each label."""

NO_SESSION = "no session has begun; write a message"

_SOURCES = ("tainted by", "confidential", "always")


async def read(command: Command, seat: Seat) -> Told:
    match command.name if command.is_known else None:
        case "help":
            return summaries(seat.prefix)
        case "status":
            return await status(seat, {})
        case "usage":
            return await _usage(seat)
        case "sessions" | "resume":
            return await _sessions(seat)
        case "title":
            if seat.record is None:
                raise Refused(NO_SESSION)
            return [f"This session's title: {seat.chat.title_of(seat.record.id) or '(none)'}"]
        case "model":
            return _models(seat)
        case "whoami":
            return await _whoami(seat)
    raise Refused(command.hint(seat.prefix))


def model_name(spec: str) -> str:
    """A script's is without its folder."""
    return f"script:{PurePath(spec.partition(':')[2]).name}" if is_script(spec) else spec


async def status(seat: Seat, places: Mapping[str, str | None]) -> dict[str, str]:
    """`places` are for one who sits at this machine."""
    profile, record, client = seat.chat.as_chosen(seat.profile), seat.record, seat.runtime.client
    fields = {
        "profile": f"{profile.name}, at autonomy {profile.settings.level}",
        "model": ", ".join(map(model_name, profile.settings.models)),
        "agent": f"{profile.wallet} ({profile.agent[:8]})",
    }
    try:
        agent, pulse = (await client.agent(profile.agent)).agent, (await client.status()).pulse
    except NodeUnreachable:
        fields["budget"] = "unknown, since its node does not answer"
    else:
        left, now = format_usd(agent.allotment.remaining), format_usd(agent.can_spend(pulse))
        fields["agent"] += f", {agent.standing(pulse)}"
        fields["budget"] = (
            f"{left} USD on chain {profile.chain[:8]}, of which it can spend {now} now"
        )
    fields |= {label: place for label, place in places.items() if place}
    if seat.runtime.switch.is_on:
        fields["kill switch"] = "on"
    if record is None:
        return fields | {"session": "new"}
    always = (*profile.settings.allowances, *(each.always for each in record.decisions))
    more = {
        "session": f"{record.id}, {record.status}",
        "tainted by": record.marks.taint(seat.runtime.clock()),
        "confidential": record.marks.confidential,
        "always": ", ".join(filter(None, always)),
    }
    return fields | {label: text for label, text in more.items() if text}


def without_sources(told: Told) -> Told:
    """A confidential session's status, without the addresses and commands that its model chose."""
    if isinstance(told, list):
        return told
    return told | {label: "yes" for label in told if label in _SOURCES}


async def _usage(seat: Seat) -> list[str]:
    bill, profile, cost, replies = seat.runtime.bill, seat.profile, 0, []
    if seat.record:
        cost = await bill.session_cost(seat.record.id)
        session = await seat.runtime.store.read(seat.record.id)
        replies = [each for each in session.messages if isinstance(each, Reply)]
    tokens_in, tokens_out = tokens_of(replies)
    lines = [
        f"this session's model calls have cost {format_usd(cost)} USD",
        f"its replies took {tokens_in} tokens in and {tokens_out} out",
    ]
    standings = await bill.read(lambda books: books.standings_of(profile.agent, bill.today))
    for each in standings:
        budget = format_budget(each.period, each.budget)
        lines.append(f"{format_usd(each.left)} USD is left of the model budget of {budget}")
    if not standings:
        lines.append(
            f"the agent has no model budget; `sion agent model-budget {profile.wallet} 5/day` "
            "sets one"
        )
    return lines


def tokens_of(replies: list[Reply]) -> tuple[int, int]:
    """Those that the model read, and those that it wrote."""
    used = [reply.usage for reply in replies if reply.usage]
    written = sum(each.output for each in used)
    return sum(each.total for each in used) - written, written


async def _sessions(seat: Seat) -> Told:
    lines = {}
    for number, listed in enumerate(seat.chat.sessions, 1):
        if record := await record_of(seat.runtime, seat.profile, listed.session):
            facts = [record.id[:8], utc_time(record.started_seconds)[:10], record.status]
            facts += ["this one"] * bool(seat.record and record.id == seat.record.id)
            lines[str(number)] = f"{listed.title} ({', '.join(facts)})"
    return lines or ["This conversation has no session yet."]


def _models(seat: Seat) -> dict[str, str]:
    first = seat.chat.as_chosen(seat.profile).settings.models[:1]
    return {
        str(number): model_name(spec) + " (in use)" * (spec in first)
        for number, spec in enumerate(seat.profile.settings.models, 1)
    }


async def _whoami(seat: Seat) -> dict[str, str]:
    speaker = seat.speaker
    member = (await asyncio.to_thread(load_account)).resolve(speaker.identities)
    return {
        "you": f"{speaker.name} ({speaker.by})",
        "approvals": f"you may{' not' * (not speaker.may_decide)} decide on calls",
        "member": f"{member.name}, whose words it keeps as corrections" if member else "no",
    }
