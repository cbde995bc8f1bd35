"""Block headers, and the certificates that make them final."""

import struct
from typing import Self

from msgspec import Struct
from msgspec.structs import astuple

from sion.crypto.hashing import Domain
from sion.crypto.keys import PublicKeys, verify_all
from sion.crypto.verifier import BatchVerifier
from sion.errors import SionError
from sion.ledger.genesis import Genesis
from sion.ledger.transactions import PROTOCOL_VERSION, ChainDomains

_LAYOUT = struct.Struct("<H32sQQQQII32s32s32s32s32s32s")
HEADER_BYTES = _LAYOUT.size

_HEADER = Domain("header")


class BadProof(SionError):
    """A node's answer does not hold up."""


class Header(Struct, frozen=True):
    version: int
    chain_id: bytes
    epoch: int
    height: int
    time_ms: int
    pulse: int
    transactions: int
    claims: int
    beacon: bytes
    state_root: bytes
    claims_root: bytes
    """Over the ids of the claims that this block issued."""
    receipts_root: bytes
    """Over the receipts of this block's transactions."""
    next_validators: bytes
    history_root: bytes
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

    def check(self, genesis: Genesis, verifier: BatchVerifier) -> int:
        """Returns the stake that signed. Raises BadProof unless that is a quorum."""
        chain_id, validators = genesis.chain_id, genesis.validators
        if self.header.chain_id != chain_id:
            raise BadProof("the header belongs to another chain")
        if not all(0 <= position < len(validators) for position in self.signatures):
            raise BadProof("the certificate names a validator that the chain does not have")
        stake = sum(validators[position].stake for position in self.signatures)
        if stake < genesis.quorum:
            raise BadProof(f"the certificate has a stake of {stake}, and needs {genesis.quorum}")
        digest, context = self.header.digest, ChainDomains(chain_id).header
        signed = [
            (PublicKeys(validators[position].keys), digest, context, signature)
            for position, signature in self.signatures.items()
        ]
        if not all(verify_all(verifier, signed)):
            raise BadProof("a validator's signature on the header does not verify")
        return stake
