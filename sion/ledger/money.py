"""Money is a whole number of micro-USD. This is where it meets text."""

import re

from sion.errors import SionError

USD = 1_000_000
# Also the most that a chain's genesis may hold, so no sum of balances overflows 64 bits.
AMOUNT_MAX = 10**12 * USD

_DECIMAL = re.compile(r"([0-9]*)(?:\.([0-9]*))?")
_CURRENCY = re.compile(r"^\$\s*|\s*usd$", re.IGNORECASE)


class BadAmount(SionError):
    pass


def parse_usd(text: str) -> int:
    """Micro-USD from a decimal such as `12.5`, `$12.50` or `12.5 USD`. Never rounds or guesses."""
    text = text.strip()
    shown = repr(text if len(text) <= 40 else text[:40] + "…")
    number = _CURRENCY.sub("", text[:200])
    if re.match(r"[-−]\s*\$?[0-9.]", number):
        raise BadAmount(f"the amount {shown} is negative; give an amount without a sign")
    if re.fullmatch(r"[0-9.]*,[0-9.,]*", number):
        raise BadAmount(
            f"the amount {shown} is ambiguous, since a comma can mark thousands or decimals; "
            "write it without one, as in 1500 or 1.5"
        )
    match = _DECIMAL.fullmatch(number)
    if not match or not any(match.groups()) or len(text) > 200:
        raise BadAmount(f"{shown} is not an amount; give USD as a decimal, such as 12.50")
    fraction = (match[2] or "").rstrip("0")
    if len(fraction) > 6:
        raise BadAmount(f"the amount {shown} is too precise; use at most six decimal places")
    amount = int(match[1] or 0) * USD + int(fraction.ljust(6, "0"))
    if amount > AMOUNT_MAX:
        raise BadAmount(f"the amount {shown} is too large; the most is {format_usd(AMOUNT_MAX)}")
    return amount


def format_usd(amount: int) -> str:
    """The shortest exact decimal for an amount of micro-USD, without a unit."""
    whole, fraction = divmod(amount, USD)
    return f"{whole}.{fraction:06}".rstrip("0").rstrip(".")
