"""Claims: statements that rest on a formula of assumptions. Payments issue them as receipts."""

import struct
from enum import IntEnum
from typing import Literal, Self

from msgspec import Struct

from sion.crypto.hashing import DIGEST_BYTES, NO_DIGEST, Domain
from sion.crypto.keys import KeyPolicy
from sion.ledger.assurance.formulas import (
    And,
    Atom,
    Formula,
    decode_formula,
    encode_formula,
    holds,
    read_formula,
    signature_formula,
)
from sion.ledger.events import TRUST_TOPIC, Event
from sion.ledger.fields import Id, Pulse, check_name, check_text
from sion.ledger.objects import Kind, Record
from sion.ledger.operations import Operation, Pay
from sion.ledger.refusals import Refusal, Refused

CLAIM = Domain("claim")
RECEIPT_SCHEMA = "receipt.agent.payment/v1"
SCHEMA_BYTES_MAX = 128
SUBJECT_BYTES_MAX = 512
PAYLOAD_BYTES_MAX = 64 * 1024
VALID_FOR_MAX = 1_000_000
CHALLENGE_PERIOD_MAX = 10**9
REFERENCE_CHAIN_MAX = 16
NODES_BENEATH_MAX = 16_384
"""In all the claims that one rests on, each counted once. It bounds the work of a decision."""
INDEX_KEY_BYTES_MAX = 64

_INDEX = Domain("claim index")
_NUMBERS = struct.Struct("<HIIB")

ClaimStatus = Literal["Active", "Expired", "Falsified"]


class PayloadKind(IntEnum):
    PUBLIC = 0
    ENCRYPTED = 1
    COMMITMENT = 2


class Claim(Struct, frozen=True):
    issuer: bytes
    schema: str
    subject: str
    payload: bytes
    formula: Formula
    valid_for: int
    payload_kind: PayloadKind = PayloadKind.PUBLIC
    adjudicator: bytes | None = None
    """The bonded atom whose owner rules on challenges. Without one there can be none."""
    detection_permille: int = 1000
    """How likely a lie is to be caught. A claim that backs nothing says 0."""
    challenge_period: int = 0

    @property
    def id(self) -> bytes:
        return CLAIM.digest(self.issuer + self.encode_body())

    def encode_body(self) -> bytes:
        """Raises `Refused`, as the ledger would, for a body past its limits."""
        self._check()
        subject = self.subject.encode()
        statement = struct.pack("<H", len(subject)) + subject + bytes([self.payload_kind])
        return self.encode_terms() + statement + self.payload

    def encode_terms(self) -> bytes:
        """All of the body but its subject and payload. The formula comes last."""
        schema, adjudicator = self.schema.encode(), self.adjudicator or b""
        numbers = _NUMBERS.pack(
            self.detection_permille, self.valid_for, self.challenge_period, bool(adjudicator)
        )
        return bytes([len(schema)]) + schema + numbers + adjudicator + encode_formula(self.formula)

    @classmethod
    def decode(cls, issuer: bytes, body: bytes) -> Self:
        """Raises `Refused` for anything that `encode_body` would not have written."""
        try:
            at = 1 + body[0]
            schema = body[1:at].decode()
            detection, valid_for, period, adjudicated = _NUMBERS.unpack_from(body, at)
            if adjudicated > 1:
                raise Refused(Refusal.MALFORMED_CLAIM)
            at += _NUMBERS.size
            adjudicator = body[at : at + 32] if adjudicated else None
            formula, at = read_formula(body, at + 32 * adjudicated)
            end = at + 2 + int.from_bytes(body[at : at + 2], "little")
            subject, kind, payload = body[at + 2 : end].decode(), body[end], body[end + 1 :]
            terms = PayloadKind(kind), adjudicator, detection, period
        except (ValueError, IndexError, struct.error):
            raise Refused(Refusal.MALFORMED_CLAIM) from None
        claim = cls(issuer, schema, subject, payload, formula, valid_for, *terms)
        if claim.encode_body() != body:
            raise Refused(Refusal.MALFORMED_CLAIM)
        return claim

    def _check(self) -> None:
        schema, subject = (check_text("claim's text", each) for each in (self.schema, self.subject))
        for refusal, figure, low, high in (
            (Refusal.BAD_SCHEMA, schema, 1, SCHEMA_BYTES_MAX),
            (Refusal.SUBJECT_TOO_LONG, subject, 0, SUBJECT_BYTES_MAX),
            (Refusal.PAYLOAD_TOO_LARGE, len(self.payload), 0, PAYLOAD_BYTES_MAX),
            (Refusal.BAD_DETECTION, self.detection_permille, 0, 1000),
            (Refusal.BAD_VALIDITY, self.valid_for, 1, VALID_FOR_MAX),
            (Refusal.BAD_CHALLENGE_PERIOD, self.challenge_period, 0, CHALLENGE_PERIOD_MAX),
        ):
            if not low <= figure <= high:
                raise Refused(refusal, high, figure)
        commitment = self.payload if self.payload_kind is PayloadKind.COMMITMENT else NO_DIGEST
        if len(commitment) != DIGEST_BYTES or len(self.adjudicator or NO_DIGEST) != DIGEST_BYTES:
            raise Refused(Refusal.MALFORMED_CLAIM)
        encode_formula(self.formula)
        if not holds(self.formula, lambda _: True):
            raise Refused(Refusal.FORMULA_FALSE)


class ClaimState(Record, frozen=True):
    """What deciding and slashing read. The body, with its payload, is stored apart."""

    kind = Kind.CLAIM
    issuer: Id
    issuer_policy: KeyPolicy
    serial: int
    """Grows in the order of issue."""
    encoded_formula: bytes
    chain_length: int
    adjudicator: Id | None
    detection_permille: int
    issued_at: Pulse
    valid_until: Pulse
    challenge_until: Pulse
    falsified_at: Pulse | None = None
    causes: tuple[Id, ...] = ()
    """The broken atoms and falsified claims that it named when it fell."""

    @property
    def formula(self) -> Formula:
        return decode_formula(self.encoded_formula)

    def status(self, now: int) -> ClaimStatus:
        if self.falsified_at is not None:
            return "Falsified"
        return "Active" if now <= self.valid_until else "Expired"

    def inactivity(self, identifier: bytes, now: int) -> Refused | None:
        if self.falsified_at is not None:
            return Refused(Refusal.CLAIM_FALSIFIED, identifier, self.falsified_at)
        if now > self.valid_until:
            return Refused(Refusal.CLAIM_EXPIRED, identifier, self.valid_until)
        return None


class ClaimInfo(Struct, frozen=True):
    """A claim on the ledger, as of one Pulse."""

    id: Id
    claim: Claim
    state: ClaimState
    status: ClaimStatus


def index_id(owner: bytes, key: str) -> bytes:
    return _INDEX.digest(owner + key.encode())


class IndexEntry(Record, frozen=True):
    kind = Kind.INDEX
    owner: Id
    key: str
    claim: Id


class IssueClaim(Operation, frozen=True):
    """Made by `IssueClaim.of(claim)`, and sent by the claim's issuer."""

    code = 14
    body: bytes

    @classmethod
    def of(cls, claim: Claim) -> Self:
        return cls(claim.encode_body())


class IndexClaim(Operation, frozen=True):
    """Points the sender's `key` at one of its Active claims, later than the one there."""

    code = 15
    key: str
    claim: Id

    def __post_init__(self) -> None:
        check_name("an index key", self.key, INDEX_KEY_BYTES_MAX)


class ClaimEvent(Event, frozen=True):
    claim: Id
    issuer: Id

    def accounts(self) -> tuple[bytes, ...]:
        return (self.issuer,)


class ClaimIssued(ClaimEvent, frozen=True, tag="claim.issued"):
    schema: str


class ClaimIndexed(ClaimEvent, frozen=True, tag="claim.indexed"):
    key: str

    def topic(self) -> bytes | None:
        return TRUST_TOPIC


class ClaimFalsified(ClaimEvent, frozen=True, tag="claim.falsified"):
    causes: tuple[Id, ...]

    def topic(self) -> bytes | None:
        return TRUST_TOPIC


def receipt_claim(
    issuer: bytes, policy: KeyPolicy, charter_atom: bytes, payment: Pay, transaction: bytes
) -> Claim:
    """The claim that a payment issues. The validator hashes the same bytes natively."""
    return Claim(
        issuer,
        RECEIPT_SCHEMA,
        subject=payment.payee.hex(),
        payload=transaction + payment.encode(),
        formula=And((signature_formula(policy), Atom(charter_atom))),
        valid_for=VALID_FOR_MAX,
    )


def receipt_terms(policy: KeyPolicy) -> bytes:
    """The terms that all receipts under a policy share: everything before the charter's atom."""
    blank = receipt_claim(NO_DIGEST, policy, NO_DIGEST, Pay(NO_DIGEST, NO_DIGEST, 1), NO_DIGEST)
    return blank.encode_terms().removesuffix(NO_DIGEST)
