"""Memory logs. The ledger keeps only each one's head, and lets it only grow."""

from typing import Annotated

from msgspec import Meta

from sion.crypto import merkle
from sion.crypto.hashing import NO_DIGEST, Domain
from sion.ledger.events import Event
from sion.ledger.fields import Id, Pulse, check_range
from sion.ledger.objects import Kind, Record
from sion.ledger.operations import Operation

_LOG = Domain("memory log")

Size = Annotated[int, Meta(ge=0, le=2**62)]


def log_id(transaction: bytes) -> bytes:
    """The id of the log that a transaction opens."""
    return _LOG.digest(transaction)


class LogHead(Record, frozen=True):
    """The ledger never checks `policy`, `index` or `manifest`. They are the writer's word."""

    kind = Kind.LOG
    writer: Id
    agent: Id | None
    policy: Id
    committed_at: Pulse
    size: Size = 0
    root: Id = merkle.EMPTY_ROOT
    index: Id | None = None
    manifest: Id | None = None
    commits: int = 0
    sealed: bool = False


class OpenLog(Operation, frozen=True):
    """With `agent`, the sender is that agent, and commits only while it has standing."""

    code = 23
    agent: Id | None = None
    policy: Id = NO_DIGEST


class CommitLog(Operation, frozen=True):
    """`proof` shows that the log of `size` entries begins with the one committed before."""

    code = 24
    log: Id
    size: Size
    root: Id
    proof: tuple[Id, ...] = ()
    index: Id | None = None
    manifest: Id | None = None
    seal: bool = False

    def __post_init__(self) -> None:
        check_range("the number of hashes in a proof", len(self.proof), 0, merkle.PROOF_HASHES_MAX)


class LogEvent(Event, frozen=True):
    log: Id
    writer: Id

    def accounts(self) -> tuple[bytes, ...]:
        return (self.writer,)


class LogOpened(LogEvent, frozen=True, tag="memory.opened"):
    agent: Id | None


class LogCommitted(LogEvent, frozen=True, tag="memory.committed"):
    size: Size
    root: Id
    sealed: bool
