"""How a chain starts. Its id is the digest of this, so pinning the id pins the validators."""

from collections.abc import Iterator
from typing import Annotated, Self

import msgspec
from msgspec import Meta, Struct

from sion.crypto.hashing import Domain
from sion.crypto.keys import KeyPolicy, PublicKeys
from sion.ledger.bonds import GENESIS_PREMISES
from sion.ledger.fields import Amount, Id, decode_canonical
from sion.ledger.money import AMOUNT_MAX
from sion.ledger.objects import Account, Kind
from sion.ledger.transactions import PROTOCOL_VERSION

VALIDATORS_MAX = 100

_CHAIN = Domain("chain")
_VALIDATORS = Domain("validators")


class Validator(Struct, frozen=True, array_like=True):
    keys: bytes
    stake: Annotated[int, Meta(ge=1)]

    def __post_init__(self) -> None:
        if PublicKeys(self.keys).policy is not KeyPolicy.DUAL:
            raise ValueError("a validator needs dual keys")


class FundedAccount(Struct, frozen=True, array_like=True):
    keys: bytes
    balance: Amount


class Genesis(Struct, frozen=True, array_like=True):
    version: int
    time_ms: int
    pulse_ms: Annotated[int, Meta(ge=1)]
    validators: tuple[Validator, ...]
    accounts: tuple[FundedAccount, ...]
    faucet: Id | None = None
    """On a devnet, the account whose transfers are free."""
    manual_clock: bool = False

    def __post_init__(self) -> None:
        if self.version != PROTOCOL_VERSION:
            raise ValueError(f"protocol version {self.version} needs a newer sion")
        if not 1 <= len(self.validators) <= VALIDATORS_MAX:
            raise ValueError(f"a chain has 1 to {VALIDATORS_MAX} validators")
        for members in (self.validators, self.accounts):
            if len({member.keys for member in members}) != len(members):
                raise ValueError("the same keys are listed twice")
        if self.supply > AMOUNT_MAX:
            raise ValueError("the accounts hold more money than a chain can")

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        return decode_canonical(data, cls)

    @property
    def chain_id(self) -> bytes:
        return _CHAIN.digest(self.encode())

    @property
    def validators_digest(self) -> bytes:
        return _VALIDATORS.digest(msgspec.msgpack.encode(self.validators))

    @property
    def supply(self) -> int:
        return sum(account.balance for account in self.accounts)

    @property
    def quorum(self) -> int:
        """The least stake that is more than two thirds of all of it."""
        return 2 * sum(validator.stake for validator in self.validators) // 3 + 1

    def pulse_at(self, time_ms: int) -> int:
        return max(0, time_ms - self.time_ms) // self.pulse_ms

    def objects(self) -> Iterator[tuple[bytes, bytes]]:
        for premise in GENESIS_PREMISES:
            yield premise.kind.key(premise.id), premise.encode()
        for account in self.accounts:
            digest = PublicKeys(account.keys).digest
            yield Kind.KEYS.key(digest), account.keys
            yield Kind.ACCOUNT.key(digest), Account(account.balance).encode()
