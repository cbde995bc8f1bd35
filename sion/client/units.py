"""Lengths of time and rates as people write them, turned into Pulses."""

import re
from fractions import Fraction

from sion.errors import SionError
from sion.ledger.money import AMOUNT_MAX, format_usd, parse_usd

PULSES_MAX = 10**12

_SECOND, _DAY = 1000, 86_400_000
_UNITS_MS = {
    name: length_ms
    for names, length_ms in (
        ("ms", 1),
        ("s sec second seconds", _SECOND),
        ("m min minute minutes", 60 * _SECOND),
        ("h hr hour hours", 3600 * _SECOND),
        ("d day days", _DAY),
        ("w week weeks", 7 * _DAY),
        ("month months", 30 * _DAY),
        ("y year years", 365 * _DAY),
    )
    for name in names.split()
}
_DURATION = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,9})?)?\s*([a-z]+)")


def parse_duration_ms(text: str) -> int:
    """From text such as `500ms`, `90d` or `1.5 hours`. A bare number is seconds."""
    cleaned = text.strip().lower()
    match = _DURATION.fullmatch(cleaned + "s" if cleaned[-1:].isdecimal() else cleaned)
    length_ms = int(Fraction(match[1] or 1) * _UNITS_MS.get(match[2], 0)) if match else 0
    if length_ms == 0:
        raise SionError(f"{text[:40]!r} is not a length of time; write it like 500ms, 10s or 90d")
    return length_ms


def parse_pulses(text: str, pulse_ms: int) -> int:
    """From a number of Pulses, or from a length of time, which is rounded up."""
    cleaned = text.strip()
    if re.fullmatch("[0-9]{1,30}", cleaned):
        pulses = int(cleaned)
    elif cleaned[-1:].isalpha():
        pulses = -(-parse_duration_ms(cleaned) // pulse_ms)
    else:
        raise SionError(f"{text[:40]!r} is not a whole number of Pulses, nor a time such as 90d")
    if pulses > PULSES_MAX:
        raise SionError(f"{text[:40]!r} is too long; the most is {PULSES_MAX} Pulses")
    return pulses


def parse_rate(text: str, pulse_ms: int) -> int:
    """Micro-USD a Pulse, from USD a Pulse or from text such as `20/day`, which is rounded down."""
    amount_text, slash, period = text.partition("/")
    amount = parse_usd(amount_text)
    if not slash or period.strip().lower() == "pulse":
        return amount
    rate = amount * pulse_ms // parse_duration_ms(period)
    if amount and not 0 < rate <= AMOUNT_MAX:
        raise SionError(
            f"the rate {text[:40]!r} is out of range: a Pulse of {pulse_ms / 1000:g} s refills "
            f"{format_usd(1)} to {format_usd(AMOUNT_MAX)} USD"
        )
    return rate
