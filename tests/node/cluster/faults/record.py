"""What the harness saw for itself during a run, and what it found at the end."""

import time
from dataclasses import dataclass, field

from sion.ledger.headers import Header
from sion.ledger.outcomes import Outcome, Result


def now_ms():
    return time.time_ns() // 1_000_000


@dataclass
class Payment:
    sent_ms: int
    answers: list[Outcome] = field(default_factory=list)
    """More than one if it was sent again on purpose."""
    answered_ms: int = 0
    untaken: bool = False
    """The client said that nothing was taken. With neither that nor an answer, it is in doubt."""


@dataclass(frozen=True)
class Sighting:
    """A header that came with a valid certificate."""

    by: str
    header: Header
    seen_ms: int


@dataclass
class Injected:
    kind: str
    started_ms: int
    ended_ms: int = 0
    alone: bool = False
    offset_ms: int = 0
    took_effect: bool = False
    paid_during: bool = False
    paid_after: bool = False


@dataclass
class Record:
    payments: dict[bytes, Payment] = field(default_factory=dict)
    sightings: list[Sighting] = field(default_factory=list)
    proven_reads: int = 0
    faults: list[Injected] = field(default_factory=list)
    stalls_ms: list[int] = field(default_factory=list)
    """Each time for which nothing was answered, though a quorum and most of etcd were left."""
    violations: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Block:
    header: Header
    results: list[Result]


@dataclass
class Ending:
    blocks: list[Block]
    """By height."""
    spent: dict[bytes, tuple[int, int]]
    """By agent: how far its budget has fallen, and the height at which that was proven."""
    heads: list[tuple[int, str, str]]
    """By validator: the height, header and state root that `sion node check` recomputed."""
    evidence: list[int]
    logs: list[list[str]]
