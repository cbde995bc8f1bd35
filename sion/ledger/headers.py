"""Block headers, and the certificates that make them final."""

import struct
from typing import Annotated, Self

from msgspec import Meta, Struct
from msgspec.structs import astuple

from sion.crypto.hashing import Domain
from sion.crypto.verifier import BatchVerifier
from sion.ledger.fields import Id
from sion.ledger.transactions import PROTOCOL_VERSION, ChainDomains
from sion.ledger.validators import BadProof as BadProof
from sion.ledger.validators import ValidatorSet

_LAYOUT = struct.Struct("<H32sQQQQII32s32s32s32s32s32s")
HEADER_BYTES = _LAYOUT.size

_HEADER = Domain("header")
_BEACON = Domain("beacon")

_Long = Annotated[int, Meta(ge=0, le=(1 << 63) - 1)]
_Count = Annotated[int, Meta(ge=0, lt=1 << 32)]


def beacon_after(digest: bytes, entropy: bytes = b"") -> bytes:
    """`digest` is that of the header before, or else the chain id."""
    return _BEACON.digest(digest + entropy)


class Header(Struct, frozen=True):
    """The bounds are those of its bytes, so any that is read from a message can be encoded."""

    version: Annotated[int, Meta(ge=0, lt=1 << 16)]
    chain_id: Id
    epoch: _Long
    height: _Long
    time_ms: _Long
    pulse: _Long
    transactions: _Count
    claims: _Count
    beacon: Id
    state_root: Id
    claims_root: Id
    """Over the ids of the claims that this block issued."""
    receipts_root: Id
    """Over the receipts of this block's transactions."""
    next_validators: Id
    history_root: Id
    """Over the digests of all earlier headers, so the newest certificate proves any of them."""

    def encode(self) -> bytes:
        return _LAYOUT.pack(*astuple(self))

    @classmethod
    def decode(cls, data: bytes) -> Self:
        if len(data) != HEADER_BYTES:
            raise BadProof(f"a header is {HEADER_BYTES} bytes, not {len(data)}")
        header = cls(*_LAYOUT.unpack(data))
        if header.version != PROTOCOL_VERSION:
            raise BadProof(f"a header has protocol version {header.version}; upgrade sion")
        return header

    @property
    def digest(self) -> bytes:
        return _HEADER.digest(self.encode())


class Certificate(Struct, frozen=True):
    header: Header
    signatures: dict[int, bytes]
    """By the validator's position in its set."""

    def check(self, chain_id: bytes, validators: ValidatorSet, verifier: BatchVerifier) -> int:
        """Returns the stake that signed. Raises BadProof unless that is a quorum."""
        header = self.header
        if header.chain_id != chain_id:
            raise BadProof("the header belongs to another chain")
        if header.epoch != validators.epoch:
            raise BadProof(f"the header is of epoch {header.epoch}, not {validators.epoch}")
        context = ChainDomains(chain_id).header
        return validators.check_quorum(
            "certificate", self.signatures, header.digest, context, verifier
        )


class Handover(Struct, frozen=True):
    """The certificate that ends an epoch, and the validators that its header names."""

    certificate: Certificate
    successors: ValidatorSet

    def check(self, chain_id: bytes, validators: ValidatorSet, verifier: BatchVerifier) -> None:
        self.certificate.check(chain_id, validators, verifier)
        named = self.successors.digest == self.certificate.header.next_validators
        if not named or self.successors.epoch != validators.epoch + 1:
            raise BadProof(f"epoch {validators.epoch} did not hand over to these validators")
