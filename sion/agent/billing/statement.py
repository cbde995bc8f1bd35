"""Where the money went: the bill's lines, summed for a person to read."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date, timedelta

from sion.agent.billing.books import Books
from sion.agent.billing.entries import Line, Standing, Tally
from sion.api import PREFIX_DIGITS_MIN
from sion.errors import SionError

GROUPINGS: Mapping[str, Callable[[Line], str]] = {
    "model": lambda line: line.model,
    "purpose": lambda line: line.purpose,
    "session": lambda line: line.session,
    "day": lambda line: line.day.isoformat(),
    "agent": lambda line: line.agents[0],
    "profile": lambda line: line.profile or "",
}


@dataclass(frozen=True)
class Statement:
    groups: dict[str, Tally]
    """Days in their order, and anything else with the dearest first."""
    standings: list[Standing]
    wallets: dict[str, str]
    """By agent, where the bill has seen the name."""

    @property
    def total(self) -> Tally:
        return sum(self.groups.values(), Tally())


def statement(books: Books, agent: str | None, by: str, since: date, today: date) -> Statement:
    """Of one agent with all below it, or of everyone."""
    groups: dict[str, Tally] = defaultdict(Tally)
    for line in books.lines(since):
        if agent is None or agent in line.agents:
            groups[GROUPINGS[by](line)] += line.tally
    order = sorted(groups, key=lambda name: (0 if by == "day" else -groups[name].cost, name))
    accounts = books.accounts()
    owners = [agent] if agent else sorted(accounts, key=lambda each: accounts[each].wallet)
    return Statement(
        {name: groups[name] for name in order},
        [standing for owner in owners for standing in books.standings_of(owner, today)],
        {owner: account.wallet for owner, account in accounts.items() if account.wallet},
    )


def billed_agent(books: Books, text: str) -> str | None:
    """The agent that last went by this wallet's name, or the one with this id or unique prefix."""
    text, accounts = text.strip().lower(), books.accounts()
    if named := [agent for agent, account in accounts.items() if text and account.wallet == text]:
        return max(named, key=lambda agent: accounts[agent].last_seconds)
    found = [each for each in accounts if len(text) >= PREFIX_DIGITS_MIN and each.startswith(text)]
    if len(found) > 1:
        raise SionError(f"{len(found)} agents on the bill start with {text}; give more digits")
    return found[0] if found else None


def parse_since(text: str, today: date) -> date:
    """The first day that is shown. `7d` is today and the six days before it."""
    cleaned = text.strip().lower()
    named = {"today": today, "month": today.replace(day=1), "all": date.min}
    try:
        if days := re.fullmatch(r"([1-9][0-9]{0,4})\s*d(?:ays?)?", cleaned):
            return today - timedelta(int(days[1]) - 1)
        return named.get(cleaned) or date.fromisoformat(cleaned)
    except ValueError:
        raise SionError(
            f"{text[:40]!r} is not a day to start from; write it like 2026-03-31, or as 7d, "
            "today, month or all"
        ) from None
