"""A quorum's decisions: who the next validators are, and where a split chain starts again."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from sion.crypto.hashing import Domain
from sion.crypto.keys import SigningKeys
from sion.crypto.verifier import BatchVerifier
from sion.ledger.fields import Id
from sion.ledger.headers import BadProof, Header
from sion.ledger.transactions import ChainDomains
from sion.ledger.validators import ValidatorSet

UNCERTIFIED_BLOCKS_MAX = 2
"""No validator helps to make a block that is further than this past a certified one."""
SKIPPED_MAX = 1000

_DECISION = Domain("decision")


class Restart(Struct, frozen=True, array_like=True):
    """Empty blocks fill the heights that a validator may have signed, so none signs one twice."""

    header: Header
    skipped: Annotated[int, Meta(ge=UNCERTIFIED_BLOCKS_MAX, le=SKIPPED_MAX)] = (
        UNCERTIFIED_BLOCKS_MAX
    )

    @property
    def height(self) -> int:
        """Of the block that holds the decision."""
        return self.header.height + self.skipped + 1


class Decision(Struct, frozen=True, array_like=True):
    """It names the epoch that it begins, so it takes effect once at most."""

    chain_id: Id
    validators: ValidatorSet
    restart: Restart | None = None

    @property
    def digest(self) -> bytes:
        return _DECISION.digest(msgspec.msgpack.encode(self))

    def sign(self, keys: SigningKeys) -> bytes:
        return keys.sign(self.digest, ChainDomains(self.chain_id).decision)


class SignedDecision(Struct, frozen=True, array_like=True):
    decision: Decision
    signatures: dict[int, bytes]
    """By position among the validators whose epoch it ends."""

    def check(self, chain_id: bytes, deciders: ValidatorSet, verifier: BatchVerifier) -> int:
        """Returns the stake that signed. Raises BadProof unless it can take effect now."""
        decision = self.decision
        if decision.chain_id != chain_id:
            raise BadProof("the decision is about another chain")
        if decision.validators.epoch != deciders.epoch + 1:
            raise BadProof(
                f"the decision ends epoch {decision.validators.epoch - 1}, and the chain is in "
                f"epoch {deciders.epoch}; propose it again"
            )
        context = ChainDomains(chain_id).decision
        return deciders.check_quorum(
            "decision", self.signatures, decision.digest, context, verifier
        )
