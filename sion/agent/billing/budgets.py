"""Model budgets as people write them, and the periods that they cover."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from enum import StrEnum

from sion.errors import SionError
from sion.ledger.money import BadAmount, format_usd, parse_usd


class Period(StrEnum):
    RUN = "run"
    DAY = "day"
    MONTH = "month"


def parse_budgets(texts: Sequence[str]) -> dict[Period, int | None]:
    """Micro-USD for each period named. None lifts a budget, and a bare `none` lifts all three."""
    budgets: dict[Period, int | None] = {}
    lifted: dict[Period, int | None] = {}
    for text in texts:
        if text.strip().lower() == "none":
            lifted = dict.fromkeys(Period)
            continue
        period, amount = _parse_budget(text)
        if budgets.setdefault(period, amount) != amount:
            raise SionError(f"two model budgets are given for a {period}; keep one")
    return lifted | budgets


def _parse_budget(text: str) -> tuple[Period, int | None]:
    amount, _, period = (part.strip() for part in text.partition("/"))
    if period.lower() not in tuple(Period):
        raise SionError(
            f"{text[:40]!r} is not a model budget; write USD and a period, as in 5/day, 0.5/run "
            "or 100/month, or none to lift it"
        )
    try:
        return Period(period.lower()), None if amount.lower() == "none" else parse_usd(amount)
    except BadAmount as error:
        raise SionError(f"in the model budget {text[:40]!r}, {error}") from None


def format_budget(period: Period, amount: int) -> str:
    return f"{format_usd(amount)} USD a {period}"


def utc_day(seconds: float) -> date:
    return datetime.fromtimestamp(seconds, UTC).date()


def next_start(period: Period, day: date) -> date:
    """The first day after the day or month that `day` is in."""
    if period is Period.MONTH:
        return (day.replace(day=1) + timedelta(31)).replace(day=1)
    return day + timedelta(1)
