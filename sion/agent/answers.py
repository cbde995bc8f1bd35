"""What a person can give a session to go on with."""

from dataclasses import dataclass

NO_REASON = "no reason was given"


@dataclass(frozen=True)
class Approve:
    by: str
    request: str | None = None
    always: str | None = None
    """A rule for calls to allow from now on. An empty one stands for the narrowest."""
    at_seconds: float | None = None
    """When it was given, if that was not just now."""


@dataclass(frozen=True)
class Decline:
    by: str
    why: str
    request: str | None = None


@dataclass(frozen=True)
class Say:
    text: str
    outside: str | None = None
    """Where any of it came from that a stranger wrote. It taints the session."""
    heard: int | None = None
    """Stored with it, so that whoever passes messages on gives each of them once."""
    by: str | None = None
    """Who typed all of it just now, such as `cli:ann`."""


Answer = Approve | Decline | Say
