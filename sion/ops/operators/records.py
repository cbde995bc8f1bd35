"""What the files that operators mail to each other stand for."""

from dataclasses import dataclass
from typing import Self

import msgspec

from sion.crypto.hashing import Domain
from sion.crypto.keys import PublicKeys, SigningKeys, verify_all
from sion.crypto.verifier import BatchVerifier
from sion.ledger.governance import SignedDecision
from sion.ledger.headers import Certificate
from sion.ledger.validators import Validator

_CARD = Domain("validator card")
_CARD_CONTEXT = b"sion 1 validator card"


@dataclass(frozen=True)
class Card:
    """The signature shows that the keys' holder wrote the rest, and not who that is."""

    validator: Validator
    signature: bytes

    @classmethod
    def signed(cls, validator: Validator, keys: SigningKeys) -> Self:
        return cls(validator, keys.sign(_digest(validator), _CARD_CONTEXT))

    @property
    def is_genuine(self) -> bool:
        keys = PublicKeys(self.validator.keys)
        signed = keys, _digest(self.validator), _CARD_CONTEXT, self.signature
        return verify_all(BatchVerifier(), [signed])[0]


def _digest(validator: Validator) -> bytes:
    return _CARD.digest(msgspec.msgpack.encode(validator))


@dataclass(frozen=True)
class Proposal:
    """A decision with the signatures that it has so far."""

    signed: SignedDecision
    certificate: Certificate | None = None
    """Of a restart's header, for a signer whose own node never saw that block."""

    def with_signatures(self, more: dict[int, bytes]) -> "Proposal":
        signatures = dict(sorted((self.signed.signatures | more).items()))
        return Proposal(SignedDecision(self.signed.decision, signatures), self.certificate)
