"""What validators put in the ordered log. Whoever can write to it can put in anything else too."""

import os
import struct
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, field

from sion import api
from sion._native.packing import pack, unpack
from sion.crypto.hashing import NO_DIGEST, Domain
from sion.crypto.keys import HASH_SIGNATURE_BYTES, LATTICE_SIGNATURE_BYTES, SigningKeys
from sion.crypto.verifier import BatchVerifier
from sion.ledger.fields import Id, decode_canonical
from sion.ledger.genesis import TIME_MS_MAX
from sion.ledger.governance import SignedDecision
from sion.ledger.transactions import PROTOCOL_VERSION, ChainDomains
from sion.ledger.validators import ValidatorSet
from sion.node.cluster.log import ENTRY_BYTES_MAX
from sion.node.sequencer import queued_size

_ENTRY = Domain("entry")
_FRONT = struct.Struct(f"<BH{LATTICE_SIGNATURE_BYTES + HASH_SIGNATURE_BYTES}s")

_Request = Annotated[list[bytes], Meta(max_length=api.ENVELOPES_MAX)]


class Entry(Struct, frozen=True, array_like=True):
    epoch: int
    author: int
    time_ms: Annotated[int, Meta(ge=0, le=TIME_MS_MAX)]
    after: Id = NO_DIGEST
    """Makes the time a clock reading for the block after the header with this digest."""
    requests: Annotated[list[_Request], Meta(max_length=api.ENVELOPES_MAX)] = []
    """Each is envelopes that stay together and in order."""
    decision: SignedDecision | None = None
    nonce: Id = field(default_factory=lambda: os.urandom(32))
    """Tells entries apart, and a reading's goes into the beacon."""

    @property
    def size(self) -> int:
        decision = len(msgspec.msgpack.encode(self.decision))
        return decision + sum(map(queued_size, self.requests))

    def signed(self, keys: SigningKeys, domains: ChainDomains) -> bytes:
        body = pack(msgspec.msgpack.encode(self))
        signature = keys.sign(_ENTRY.digest(body), domains.entry)
        return _FRONT.pack(PROTOCOL_VERSION, self.author, signature) + body


def read_entry(
    signed: bytes, validators: ValidatorSet, domains: ChainDomains, verifier: BatchVerifier
) -> Entry | None:
    """None for anything but an entry of this epoch that its author signed."""
    if len(signed) < _FRONT.size:
        return None
    version, author, signature = _FRONT.unpack_from(signed)
    body = signed[_FRONT.size :]
    if version != PROTOCOL_VERSION or not validators.signed(
        {author: signature}, _ENTRY.digest(body), domains.entry, verifier
    ):
        return None
    try:
        entry = decode_canonical(unpack(body, ENTRY_BYTES_MAX), Entry)
    except ValueError:
        return None
    return entry if (entry.epoch, entry.author) == (validators.epoch, author) else None
