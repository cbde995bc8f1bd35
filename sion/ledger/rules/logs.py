"""Opening a memory log, and moving its head forward."""

from msgspec.structs import replace

from sion.crypto.merkle import verify_consistency
from sion.ledger.events import Event
from sion.ledger.logs import CommitLog, LogCommitted, LogHead, LogOpened, OpenLog, log_id
from sion.ledger.refusals import Refusal, Refused
from sion.ledger.rules.context import Context


def open_log(context: Context, operation: OpenLog) -> list[Event]:
    if operation.agent:
        context.acting_agent(operation.agent)
    identifier = log_id(context.digest)
    context.put(identifier, LogHead(context.sender, operation.agent, operation.policy, context.now))
    return [LogOpened(identifier, context.sender, operation.agent)]


def commit(context: Context, operation: CommitLog) -> list[Event]:
    head = context.existing(LogHead, operation.log)
    if head.writer != context.sender:
        raise Refused(Refusal.NOT_THE_WRITER, head.writer)
    if head.sealed:
        raise Refused(Refusal.LOG_SEALED, operation.log)
    if head.agent:
        context.acting_agent(head.agent)
    if operation.size < head.size:
        raise Refused(Refusal.LOG_SHRINKS, operation.size, head.size)
    if not verify_consistency(
        head.size, head.root, operation.size, operation.root, operation.proof
    ):
        raise Refused(Refusal.NOT_AN_EXTENSION, head.size)
    moved = replace(
        head,
        committed_at=context.now,
        size=operation.size,
        root=operation.root,
        index=operation.index,
        manifest=operation.manifest,
        commits=head.commits + 1,
        sealed=operation.seal,
    )
    context.put(operation.log, moved)
    return [LogCommitted(operation.log, head.writer, moved.size, moved.root, moved.sealed)]
