"""How a transaction ended, and the receipt that a block's header commits to."""

import struct
from typing import Literal

from msgspec import Struct

from sion.crypto.hashing import Domain
from sion.ledger.catalog import decode_events
from sion.ledger.events import Event, Paid, Transferred
from sion.ledger.operations import Pay, Transfer
from sion.ledger.refusals import FIRST_FAILURE, Refusal
from sion.ledger.transactions import Transaction

RECEIPT = Domain("receipt")
SUCCESS = 0
INDEX_BITS = 24
"""A position is a height followed by this many bits of index within the block."""

Status = Literal["success", "failed", "rejected"]

_RECEIPT = struct.Struct("<32sHI")


def encode_receipt(digest: bytes, code: int, fee: int, detail: bytes) -> bytes:
    return _RECEIPT.pack(digest, code, fee) + detail


class Outcome(Struct, frozen=True, array_like=True, gc=False):
    """A rejected transaction is in no block, so its `fee`, `height` and `index` are zero."""

    digest: bytes
    code: int
    fee: int
    height: int
    index: int
    pulse: int
    detail: bytes
    """A refusal's figures, a payment's receipt claim id, or another operation's events."""

    @property
    def ok(self) -> bool:
        return self.code == SUCCESS

    @property
    def position(self) -> int:
        return self.height << INDEX_BITS | self.index

    @property
    def status(self) -> Status:
        if self.ok:
            return "success"
        return "failed" if self.code >= FIRST_FAILURE else "rejected"

    @property
    def refusal(self) -> Refusal | None:
        """None for a success, and for a code newer than this program."""
        return Refusal(self.code) if self.code in Refusal._value2member_map_ else None

    @property
    def reason(self) -> str | None:
        if self.refusal:
            return self.refusal.explain(self.detail)
        return None if self.ok else f"refusal {self.code}, which a newer sion can explain"

    @property
    def receipt_digest(self) -> bytes:
        """Its leaf under the block's receipts root."""
        return RECEIPT.digest(encode_receipt(self.digest, self.code, self.fee, self.detail))


class Result(Struct, frozen=True):
    """A transaction and how it ended."""

    transaction: Transaction
    outcome: Outcome

    @property
    def ok(self) -> bool:
        return self.outcome.ok

    @property
    def events(self) -> list[Event]:
        return events_of(self.transaction, self.outcome.detail) if self.ok else []


def events_of(transaction: Transaction, detail: bytes) -> list[Event]:
    """The events of a transaction that succeeded with this detail."""
    match transaction.operation:
        case Transfer(to, amount):
            return [Transferred(transaction.sender, to, amount)]
        case Pay(agent, payee, amount, purpose, evidence):
            claim = detail or None
            return [Paid(agent, transaction.sender, payee, amount, purpose, evidence, claim)]
    return decode_events(detail)
