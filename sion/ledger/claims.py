"""Claims: statements that rest on a formula of assumptions. Payments issue them as receipts."""

import struct
from enum import IntEnum

from msgspec import Struct

from sion.crypto.hashing import NO_DIGEST, Domain
from sion.crypto.keys import KeyPolicy
from sion.ledger.operations import Pay

CLAIM = Domain("claim")
RECEIPT_SCHEMA = "receipt.agent.payment/v1"
VALID_FOR_MAX = 1_000_000

_ATOM = Domain("atom")


class AtomClass(IntEnum):
    CRYPTOGRAPHIC = 1
    SPECIFICATION = 2
    CODE = 3
    HARDWARE = 4
    INSTITUTIONAL = 5
    ECONOMIC = 6
    COMMITTEE = 7
    ADJUDICATOR = 8


def atom_id(atom_class: AtomClass, label: str) -> bytes:
    return _ATOM.digest(bytes([atom_class]) + label.encode())


def bond_atom(owner: bytes, label: str) -> bytes:
    return atom_id(AtomClass.ECONOMIC, f"bond:{owner.hex()}:{label}")


class Atom(Struct, frozen=True):
    id: bytes


class And(Struct, frozen=True):
    parts: "tuple[Formula, ...]"


class Or(Struct, frozen=True):
    parts: "tuple[Formula, ...]"


Formula = Atom | And | Or

MODULE_LATTICE = Atom(atom_id(AtomClass.CRYPTOGRAPHIC, "module-lattice"))
SHA2_256 = Atom(atom_id(AtomClass.CRYPTOGRAPHIC, "sha2-256"))


def signature_formula(policy: KeyPolicy) -> Formula:
    """What must hold for a signature to mean anything. Dual keys survive one broken scheme."""
    return Or((MODULE_LATTICE, SHA2_256)) if policy is KeyPolicy.DUAL else MODULE_LATTICE


def encode_formula(formula: Formula) -> bytes:
    if isinstance(formula, Atom):
        return b"a" + formula.id
    tag = b"&" if isinstance(formula, And) else b"|"
    return tag + bytes([len(formula.parts)]) + b"".join(map(encode_formula, formula.parts))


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
    detection_permille: int = 1000
    challenge_period: int = 0

    @property
    def id(self) -> bytes:
        subject = self.subject.encode()
        statement = struct.pack("<H", len(subject)) + subject + bytes([self.payload_kind])
        return CLAIM.digest(self.issuer + self.encode_terms() + statement + self.payload)

    def encode_terms(self) -> bytes:
        """All of the body but its subject and payload. The formula comes last."""
        schema = self.schema.encode()
        numbers = struct.pack(
            "<HII", self.detection_permille, self.valid_for, self.challenge_period
        )
        adjudicator = b"\1" + self.adjudicator if self.adjudicator else b"\0"
        return bytes([len(schema)]) + schema + numbers + adjudicator + encode_formula(self.formula)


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
