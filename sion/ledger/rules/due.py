"""Working through what has fallen due, at the start of a block."""

from itertools import islice

from sion.ledger.events import Event
from sion.ledger.objects import Kind
from sion.ledger.rules import challenges, deals, reservations
from sion.ledger.rules.context import Context
from sion.ledger.schedule import DUE_PER_BLOCK_MAX, EXPIRIES, ROUNDS, ProcessDue


def process(context: Context, operation: ProcessDue) -> list[Event]:
    events: list[Event] = []
    for queue in (EXPIRIES, ROUNDS):
        for pulse, key in islice(queue.waiting(context.get, context.next_key), DUE_PER_BLOCK_MAX):
            if pulse > context.now:
                break
            subject = context.get(key)
            kind, identifier = subject[0], subject[1:]
            if kind == Kind.RESERVATION:
                events += reservations.end(context, identifier)
            elif kind == Kind.CHALLENGE:
                events += challenges.lapse(context, identifier)
            else:
                events += deals.open_round(context, identifier, operation.beacon)
            context.put_bytes(queue.kind, key[1:], b"")
            context.put_bytes(Kind.CURSOR, queue.cursor_key[1:], key)
    return events
