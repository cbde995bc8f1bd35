"""What a test has the stand-in do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass
class Failure:
    status: int
    message: str = "It went wrong."
    type: str = "invalid_request_error"
    code: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass
class Answer:
    text: str = ""
    calls: Sequence[tuple[str, dict | str]] = ()
    """Each a name, and an input or the very text of the arguments."""
    input_tokens: int = 10
    """Those that were neither read from a cache nor written to one."""
    output_tokens: int = 5
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reports_usage: bool = True
    thinking: str = ""
    stop: str = "done"
    """Or `length`, or `refusal`."""
    breaks: str | Failure | None = None
    """In place of the stream's last events: an error event, `end`, `hang up` or `silence`."""


@dataclass
class Stream:
    """Each event is JSON data, or the very text of its lines."""

    events: Sequence[dict | str]
    then: str = "end"
    """Or `hang up`, or `silence`."""


def in_turn(*answers):
    """Gives one for each request, and then the last again."""
    left = list(answers)
    return lambda body: left.pop(0) if len(left) > 1 else left[0]
