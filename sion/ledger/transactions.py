"""Transactions, their fees, and the signed envelopes that carry them. See docs/protocol.md."""

import os
import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

from msgspec import Struct, field

from sion.crypto import merkle
from sion.crypto.hashing import Domain
from sion.crypto.keys import KeyPolicy, PublicKeys, SigningKeys
from sion.ledger.catalog import OPERATIONS
from sion.ledger.operations import Operation, Revoke, Suspend

PROTOCOL_VERSION = 1
BATCH_MAX = 256
BODY_BYTES_MAX = 512 * 1024
CONSENTS_MAX = 256
VALIDITY_PULSES = 20
VALIDITY_PULSES_MAX = 1000

BASE_FEE = 1000
FEE_PER_KIB = 100
SIGNATURE_FEE = 800
"""The part of the base fee that the members of a batch share."""

_BODY = struct.Struct("<BH32s16sQQ")
_ENVELOPE = struct.Struct("<BBH32sB")
_LENGTH = struct.Struct("<I")


def fee_for(body_bytes: int, batch_size: int = 1) -> int:
    kibibytes = -(-body_bytes // 1024)
    return BASE_FEE + FEE_PER_KIB * kibibytes - SIGNATURE_FEE + -(-SIGNATURE_FEE // batch_size)


class ChainDomains:
    """The hash domain and signature contexts that tie a message to one chain and one purpose."""

    def __init__(self, chain_id: bytes) -> None:
        self.chain_id = chain_id
        self.transaction = Domain("transaction", chain_id)
        self.single = b"sion 1 transaction " + chain_id
        self.batch = b"sion 1 batch " + chain_id
        self.consent = b"sion 1 consent " + chain_id
        self.header = b"sion 1 header " + chain_id
        self.entry = b"sion 1 entry " + chain_id
        self.decision = b"sion 1 decision " + chain_id


class Transaction(Struct, frozen=True):
    """The unsigned body. The ledger charges the fee that is due, which `max_fee` must cover."""

    sender: bytes
    operation: Operation
    valid_until: int
    max_fee: int
    keys: PublicKeys | None = None
    """The signer's public keys, needed until the ledger has them."""
    consenting: tuple[bytes, ...] = ()
    """Accounts that sign this transaction besides the sender."""
    nonce: bytes = field(default_factory=lambda: os.urandom(16))

    def encode(self) -> bytes:
        fixed = _BODY.pack(
            self.operation.code,
            len(self.consenting),
            self.sender,
            self.nonce,
            self.valid_until,
            self.max_fee,
        )
        keys = self.keys.encoded if self.keys else b"\0"
        return b"".join((fixed, keys, *self.consenting, self.operation.encode()))

    @classmethod
    def decode(cls, body: bytes) -> Self:
        """Raises ValueError for anything that `encode` would not have written."""
        if len(body) <= _BODY.size or body[0] not in OPERATIONS:
            raise ValueError("a transaction is truncated or has an unknown operation")
        code, consents, sender, nonce, valid_until, max_fee = _BODY.unpack_from(body)
        policy = body[_BODY.size]
        keys_end = _BODY.size + (KeyPolicy(policy).keys_bytes if policy else 1)
        keys = PublicKeys(body[_BODY.size : keys_end]) if policy else None
        payload_start = keys_end + 32 * consents
        consenting = tuple(body[at : at + 32] for at in range(keys_end, payload_start, 32))
        operation = OPERATIONS[code].decode(body[payload_start:])
        return cls(sender, operation, valid_until, max_fee, keys, consenting, nonce)


def sign_envelope(
    domains: ChainDomains,
    keys: SigningKeys,
    transactions: Sequence[Transaction],
    *,
    batched: bool = False,
    consenters: Mapping[bytes, SigningKeys] | None = None,
) -> tuple[bytes, list[bytes]]:
    """One signature over a transaction or a batch's root. Returns the envelope and the digests."""
    if not 1 <= len(transactions) <= BATCH_MAX:
        raise ValueError(f"a batch holds 1 to {BATCH_MAX} transactions, not {len(transactions)}")
    batched = batched or len(transactions) > 1
    bodies = [transaction.encode() for transaction in transactions]
    digests = [domains.transaction.digest(body) for body in bodies]
    parts = [
        _ENVELOPE.pack(
            PROTOCOL_VERSION, batched, len(bodies), keys.public.digest, keys.public.policy
        ),
        frame(bodies),
        keys.sign(merkle.root(digests), domains.batch)
        if batched
        else keys.sign(digests[0], domains.single),
    ]
    for transaction, digest in zip(transactions, digests, strict=True):
        for account in transaction.consenting:
            consenter = (consenters or {})[account]
            parts += consenter.public.encoded, consenter.sign(digest, domains.consent)
    return b"".join(parts), digests


def is_urgent(envelope: bytes) -> bool:
    """Whether an envelope, not yet checked, looks like one suspension or revocation."""
    operation_at = _ENVELOPE.size + _LENGTH.size
    return (
        len(envelope) > operation_at
        and envelope[2:4] == b"\1\0"
        and envelope[operation_at] in (Suspend.code, Revoke.code)
    )


def frame(items: Iterable[bytes]) -> bytes:
    """Byte strings end to end, each after its length."""
    return b"".join(part for item in items for part in (_LENGTH.pack(len(item)), item))


def unframe(data: bytes, count_max: int) -> list[bytes]:
    items: list[bytes] = []
    start = 0
    while start < len(data):
        end = start + _LENGTH.size + int.from_bytes(data[start : start + _LENGTH.size], "little")
        if end > len(data):
            raise ValueError(f"the item at byte {start} is truncated")
        if len(items) == count_max:
            raise ValueError(f"there are more than {count_max} items")
        items.append(data[start + _LENGTH.size : end])
        start = end
    return items
