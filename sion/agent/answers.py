"""What a person can give a session to go on with."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Approve:
    by: str
    request: str | None = None
    always: str | None = None
    """A rule for calls to allow from now on. An empty one stands for the narrowest."""


@dataclass(frozen=True)
class Decline:
    by: str
    why: str
    request: str | None = None


@dataclass(frozen=True)
class Say:
    text: str


Answer = Approve | Decline | Say
