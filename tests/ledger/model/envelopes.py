"""Reading a signed envelope, and checking its signatures with other people's libraries."""

from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA44PublicKey
from pqcrypto import InvalidSignatureError
from pqcrypto.sign import slh_dsa_sha2_128f

from sion.crypto.hashing import Domain
from sion.ledger.catalog import OPERATIONS
from sion.ledger.refusals import Refusal
from sion.ledger.transactions import Transaction
from tests.ledger.model.ids import keys_digest, merkle_root
from tests.ledger.model.world import Refused, require

LATTICE, DUAL = 1, 2
KEYS_BYTES = {LATTICE: 1312, DUAL: 1312 + 32}
SIGNATURE_BYTES = {LATTICE: 2420, DUAL: 2420 + 17088}


@dataclass(frozen=True)
class Member:
    transaction: Transaction
    size: int
    digest: bytes
    consents: list[tuple[bytes, bytes]]
    """The keys and the signature of each consenting account."""


@dataclass(frozen=True)
class Envelope:
    batched: bool
    signer: bytes
    policy: int
    members: list[Member]
    signature: bytes


class Reader(BytesIO):
    def take(self, count: int) -> bytes:
        data = self.read(count)
        require(len(data) == count, Refusal.MALFORMED)
        return data

    def number(self, width: int) -> int:
        return int.from_bytes(self.take(width), "little")

    def policy(self) -> int:
        policy = self.number(1)
        require(policy in (LATTICE, DUAL), Refusal.MALFORMED)
        return policy


def read_envelope(raw: bytes, transactions: Domain) -> Envelope:
    reader = Reader(raw)
    require(reader.number(1) == 1, Refusal.UNKNOWN_VERSION)
    form, count = reader.number(1), reader.number(2)
    signer, policy = reader.take(32), reader.policy()
    require((form, count) == (0, 1) or (form == 1 and 1 <= count <= 256), Refusal.MALFORMED)
    members = [read_member(reader, signer, transactions) for _ in range(count)]
    require(sum(len(each.transaction.consenting) for each in members) <= 256, Refusal.MALFORMED)
    signature = reader.take(SIGNATURE_BYTES[policy])
    for member in members:
        for _ in member.transaction.consenting:
            its_policy = reader.policy()
            keys = bytes([its_policy]) + reader.take(KEYS_BYTES[its_policy])
            member.consents.append((keys, reader.take(SIGNATURE_BYTES[its_policy])))
    require(not reader.read(), Refusal.MALFORMED)
    return Envelope(form == 1, signer, policy, members, signature)


def read_member(reader: Reader, signer: bytes, transactions: Domain) -> Member:
    size = reader.number(4)
    require(size <= 512 * 1024, Refusal.TOO_LARGE)
    body = reader.take(size)
    require(not body or body[0] in OPERATIONS, Refusal.UNKNOWN_OPERATION)
    try:
        transaction = Transaction.decode(body)
    except ValueError:
        raise Refused(Refusal.MALFORMED) from None
    carried = transaction.keys
    require(carried is None or keys_digest(carried.encoded) == signer, Refusal.MALFORMED)
    return Member(transaction, size, transactions.digest(body), [])


def check_signatures(envelope: Envelope, known_keys: dict[bytes, bytes], chain_id: bytes) -> None:
    carried = [each.transaction.keys for each in envelope.members if each.transaction.keys]
    keys = carried[0].encoded if carried else known_keys.get(envelope.signer)
    require(keys, Refusal.UNKNOWN_KEYS)
    require(keys[0] == envelope.policy, Refusal.BAD_SIGNATURE)

    digests = [member.digest for member in envelope.members]
    if envelope.batched:
        verify(keys, envelope.signature, merkle_root(digests), b"sion 1 batch " + chain_id)
    else:
        verify(keys, envelope.signature, digests[0], b"sion 1 transaction " + chain_id)
    for member in envelope.members:
        for its_keys, signature in member.consents:
            verify(its_keys, signature, member.digest, b"sion 1 consent " + chain_id)


_lattice_key = lru_cache(8192)(MLDSA44PublicKey.from_public_bytes)


def verify(keys: bytes, signature: bytes, message: bytes, context: bytes) -> None:
    key_end, signature_end = 1 + KEYS_BYTES[LATTICE], SIGNATURE_BYTES[LATTICE]
    try:
        _lattice_key(keys[1:key_end]).verify(signature[:signature_end], message, context)
        if keys[0] == DUAL:
            slh_dsa_sha2_128f.verify(keys[key_end:], message, signature[signature_end:], context)
    except (InvalidSignature, InvalidSignatureError):
        raise Refused(Refusal.BAD_SIGNATURE) from None
