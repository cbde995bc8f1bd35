"""Saying what is wrong with a log."""

from sion.store.files import StoreError


class Damage(Exception):
    """What a part of the log found. The log turns it into `LogDamaged`."""


class LogDamaged(StoreError):
    """The atoms here are not those that were written, or not those that the head commits to."""


def span(start: int, end: int) -> str:
    return f"atom {start}" if end == start + 1 else f"atoms {start} to {end - 1}"
