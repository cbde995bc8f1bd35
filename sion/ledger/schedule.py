"""What falls due at a Pulse, kept in the state under keys that sort by (Pulse, id).

A cursor marks how far each queue has been worked, so a block reads only what is due.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from sion.ledger.fields import Id
from sion.ledger.objects import Kind
from sion.ledger.operations import Operation

DUE_PER_BLOCK_MAX = 1024
"""For each queue."""


class ProcessDue(Operation, frozen=True):
    """The ledger's own first transaction in a block, when something has fallen due.

    Nobody can submit one. It gives that work a receipt, and its events a place in the history.
    """

    code = 30
    beacon: Id


@dataclass(frozen=True)
class Queue:
    kind: Kind

    @property
    def cursor_key(self) -> bytes:
        return Kind.CURSOR.key(bytes([self.kind]) * 32)

    def key(self, pulse: int, identifier: bytes) -> bytes:
        """An entry's value is the key of the object that falls due."""
        return self.kind.key(pulse.to_bytes(8, "big") + identifier[:24])

    def waiting(
        self, get: Callable[[bytes], bytes], next_key: Callable[[bytes], bytes]
    ) -> Iterator[tuple[int, bytes]]:
        """Each entry's Pulse and key, in order. It sees those of earlier blocks only."""
        key = get(self.cursor_key) or self.kind.key(bytes(32))
        while (key := next_key(key))[0] == self.kind:
            yield int.from_bytes(key[1:9], "big"), key


EXPIRIES = Queue(Kind.EXPIRY)
"""Reservations that end and challenges that lapse. They wait for a block."""
ROUNDS = Queue(Kind.ROUND)
"""Storage rounds that begin. A node seals a block for these, and the others never delay them."""
