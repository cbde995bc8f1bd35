"""What a transaction can ask for.

`Transfer` and `Pay` are packed by hand, because the native validator reads them. The others
are canonical MessagePack arrays.
"""

import struct
from itertools import pairwise
from typing import Annotated, ClassVar, Self

import msgspec
from msgspec import Meta, Struct

from sion.crypto.keys import PublicKeys
from sion.errors import SionError
from sion.ledger.fields import (
    CARD_BYTES_MAX,
    PAYEES_MAX,
    Amount,
    Id,
    Payees,
    Pulse,
    decode_canonical,
)
from sion.ledger.money import AMOUNT_MAX, format_usd

PURPOSE_BYTES_MAX = 512
CHILDREN_MAX = 256


class InvalidOperation(SionError, ValueError):
    pass


class Operation(Struct, frozen=True, array_like=True):
    code: ClassVar[int]

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @classmethod
    def decode(cls, payload: bytes) -> Self:
        """Raises ValueError for anything that `encode` would not have written."""
        return decode_canonical(payload, cls)


def _check_text(what: str, text: str, bytes_max: int) -> None:
    try:
        size = len(text.encode())
    except UnicodeError:
        raise InvalidOperation(f"the {what} is not valid Unicode; write it in UTF-8") from None
    if size > bytes_max:
        raise InvalidOperation(f"the {what} is {size} bytes; shorten it to {bytes_max}")


def _check_payment(payee: bytes, amount: int) -> None:
    if len(payee) != 32:
        raise ValueError("an account id is 32 bytes")
    if not 0 < amount <= AMOUNT_MAX:
        raise InvalidOperation(
            f"an amount must be above zero and at most {format_usd(AMOUNT_MAX)} USD"
        )


def _check_payees(payees: tuple[bytes, ...] | None) -> None:
    if payees and len(payees) > PAYEES_MAX:
        raise InvalidOperation(f"a list holds at most {PAYEES_MAX} payees, not {len(payees)}")
    # Sorted, so that the validator can search the list as it is stored.
    if payees and any(left >= right for left, right in pairwise(payees)):
        raise InvalidOperation("payees must be sorted and distinct: tuple(sorted(set(payees)))")


class Transfer(Operation, frozen=True):
    """Sends from the sender's own balance."""

    code = 1
    layout: ClassVar[struct.Struct] = struct.Struct("<32sQ")
    to: Id
    amount: Amount

    def __post_init__(self) -> None:
        _check_payment(self.to, self.amount)

    def encode(self) -> bytes:
        return self.layout.pack(self.to, self.amount)

    @classmethod
    def decode(cls, payload: bytes) -> Self:
        if len(payload) != cls.layout.size:
            raise ValueError("a transfer has the wrong length")
        return cls(*cls.layout.unpack(payload))


class Pay(Operation, frozen=True):
    """Pays from an agent's budget, within its charter."""

    code = 2
    # Then the evidence if its flag is set, then the purpose to the end.
    layout: ClassVar[struct.Struct] = struct.Struct("<32s32sQB")
    agent: Id
    payee: Id
    amount: Amount
    purpose: str = ""
    evidence: Id | None = None

    def __post_init__(self) -> None:
        _check_payment(self.payee, self.amount)
        _check_text("purpose", self.purpose, PURPOSE_BYTES_MAX)
        if len(self.agent) != 32 or (self.evidence is not None and len(self.evidence) != 32):
            raise ValueError("an id is 32 bytes")

    def encode(self) -> bytes:
        fixed = self.layout.pack(self.agent, self.payee, self.amount, self.evidence is not None)
        return fixed + (self.evidence or b"") + self.purpose.encode()

    @classmethod
    def decode(cls, payload: bytes) -> Self:
        if len(payload) < cls.layout.size or payload[cls.layout.size - 1] > 1:
            raise ValueError("a payment is truncated or not canonical")
        agent, payee, amount, has_evidence = cls.layout.unpack_from(payload)
        rest = payload[cls.layout.size :]
        if has_evidence:
            return cls(agent, payee, amount, rest[32:].decode(), rest[:32])
        return cls(agent, payee, amount, rest.decode())


class RotateKeys(Operation, frozen=True):
    """Gives the sender's account new keys, under either policy. Its id stays."""

    code = 3
    keys: bytes

    def __post_init__(self) -> None:
        PublicKeys(self.keys)


class Caveats(Struct, frozen=True, array_like=True):
    """A charter's limits. `rate` refills the bucket each Pulse; no `payees` means anyone."""

    max_per_payment: Amount
    burst: Amount
    rate: Amount
    expires_at: Pulse
    payees: Payees | None = None
    receipts: bool = True
    may_delegate: bool = True

    def __post_init__(self) -> None:
        _check_payees(self.payees)


class Register(Operation, frozen=True):
    """Makes a consenting account an agent that the sender backs."""

    code = 4
    account: Id
    caveats: Caveats
    funding: Amount
    bond: Amount = 0
    card: str = ""

    def __post_init__(self) -> None:
        _check_text("card", self.card, CARD_BYTES_MAX)


class Child(Struct, frozen=True, array_like=True):
    """A subagent to spawn: keyless, unless it names a consenting `account`."""

    budget: Amount
    caveats: Caveats
    account: Id | None = None
    fee_money: Amount = 0
    card: str = ""

    def __post_init__(self) -> None:
        _check_text("card", self.card, CARD_BYTES_MAX)


class Spawn(Operation, frozen=True):
    code = 5
    agent: Id
    children: Annotated[tuple[Child, ...], Meta(min_length=1, max_length=CHILDREN_MAX)]


class Suspend(Operation, frozen=True):
    code = 6
    agent: Id


class Resume(Operation, frozen=True):
    code = 7
    agent: Id


class Revoke(Operation, frozen=True):
    code = 8
    agent: Id


class Narrow(Operation, frozen=True):
    """Sets extra limits on a subtree. Those left out stay as they are, unless `lift` is set."""

    code = 9
    agent: Id
    payees: Payees | None = None
    max_per_payment: Amount | None = None
    expires_at: Pulse | None = None
    no_spawn: bool = False
    lift: bool = False

    def __post_init__(self) -> None:
        _check_payees(self.payees)


class Reclaim(Operation, frozen=True):
    code = 10
    agent: Id


class SetCard(Operation, frozen=True):
    code = 11
    agent: Id
    card: str

    def __post_init__(self) -> None:
        _check_text("card", self.card, CARD_BYTES_MAX)


OPERATIONS: dict[int, type[Operation]] = {kind.code: kind for kind in Operation.__subclasses__()}
