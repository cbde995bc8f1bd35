"""Who certifies headers. An epoch is the time of one set of validators."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Self

import msgspec
from msgspec import Meta

from sion.crypto.hashing import NO_DIGEST, Domain
from sion.crypto.keys import KeyPolicy, PublicKeys, verify_all
from sion.crypto.verifier import BatchVerifier
from sion.errors import SionError
from sion.ledger.events import Event
from sion.ledger.fields import Id
from sion.ledger.objects import Kind, Record
from sion.ledger.operations import Operation

VALIDATORS_MAX = 100
STAKE_MAX = 10**15
ADDRESS_BYTES_MAX = 256
CERTIFICATE_BYTES_MAX = 2048

IN_FORCE = NO_DIGEST
"""The id of the set in the state. Until the first change there is none, and genesis has it."""

_VALIDATORS = Domain("validators")

_Address = Annotated[str, Meta(max_length=ADDRESS_BYTES_MAX)]


class BadProof(SionError):
    """A node's answer does not hold up."""


class Validator(msgspec.Struct, frozen=True, array_like=True):
    """The last three are empty on a solo node's chain."""

    keys: bytes
    stake: Annotated[int, Meta(ge=1, le=STAKE_MAX)]
    url: _Address = ""
    """Its API."""
    peer: _Address = ""
    """The HOST:PORT at which it answers other validators."""
    certificate: Annotated[bytes, Meta(max_length=CERTIFICATE_BYTES_MAX)] = b""
    """What it shows them in TLS, as DER."""

    def __post_init__(self) -> None:
        if PublicKeys(self.keys).policy is not KeyPolicy.DUAL:
            raise ValueError("a validator needs dual keys")

    @property
    def id(self) -> bytes:
        return PublicKeys(self.keys).digest


class ValidatorSet(Record, frozen=True):
    """Signatures name a member by its position."""

    kind = Kind.VALIDATORS
    epoch: Annotated[int, Meta(ge=0)]
    members: tuple[Validator, ...]

    def __post_init__(self) -> None:
        if not 1 <= len(self.members) <= VALIDATORS_MAX:
            raise ValueError(f"a chain has 1 to {VALIDATORS_MAX} validators")
        if len({member.keys for member in self.members}) != len(self.members):
            raise ValueError("the same keys are listed twice")

    @property
    def digest(self) -> bytes:
        return _VALIDATORS.digest(self.encode())

    @property
    def total_stake(self) -> int:
        return sum(member.stake for member in self.members)

    @property
    def quorum(self) -> int:
        """The least stake that is more than two thirds of all of it."""
        return 2 * self.total_stake // 3 + 1

    @property
    def surely_honest(self) -> int:
        """The least stake that the others cannot outvote, and so more than may be dishonest."""
        return self.total_stake - self.quorum + 1

    def stake_of(self, positions: Iterable[int]) -> int:
        return sum(self.members[position].stake for position in set(positions))

    def reached_by(self, stake: int, values: Mapping[int, int]) -> int | None:
        """The greatest value that members with this much stake have reached, by their positions."""
        for position in sorted(values, key=values.__getitem__, reverse=True):
            if (stake := stake - self.members[position].stake) <= 0:
                return values[position]
        return None

    def position_of(self, keys: PublicKeys) -> int | None:
        return next((at for at, each in enumerate(self.members) if each.keys == keys.encoded), None)

    def followed_by(self, members: Iterable[Validator]) -> Self:
        return type(self)(self.epoch + 1, tuple(members))

    def signed(
        self, signatures: Mapping[int, bytes], digest: bytes, context: bytes, by: BatchVerifier
    ) -> bool:
        """Whether each is the signature of the member at its position."""
        if not all(0 <= position < len(self.members) for position in signatures):
            return False
        signed = [
            (PublicKeys(self.members[position].keys), digest, context, signature)
            for position, signature in signatures.items()
        ]
        return all(verify_all(by, signed))

    def check_quorum(
        self,
        what: str,
        signatures: Mapping[int, bytes],
        digest: bytes,
        context: bytes,
        by: BatchVerifier,
    ) -> int:
        """Returns the stake that signed. Raises BadProof unless that is a quorum."""
        if not all(0 <= position < len(self.members) for position in signatures):
            raise BadProof(f"the {what} names a validator that the chain does not have")
        if (stake := self.stake_of(signatures)) < self.quorum:
            raise BadProof(f"the {what} has a stake of {stake}, and needs {self.quorum}")
        if not self.signed(signatures, digest, context, by):
            raise BadProof(f"a validator's signature on the {what} does not verify")
        return stake


class SetValidators(Operation, frozen=True):
    """The ledger's own transaction for a quorum's decision. Nobody can submit one."""

    code = 31
    validators: ValidatorSet


class ValidatorsChanged(Event, frozen=True, tag="validators.changed"):
    epoch: int
    validators: tuple[Id, ...]
