"""How a chain starts. Its id is the digest of this, so pinning the id pins the validators."""

from collections.abc import Iterator
from typing import Annotated, Self

import msgspec
from msgspec import Meta, Struct

from sion.crypto.hashing import Domain
from sion.crypto.keys import PublicKeys
from sion.ledger.bonds import GENESIS_PREMISES
from sion.ledger.fields import Amount, Id, decode_canonical
from sion.ledger.money import AMOUNT_MAX
from sion.ledger.objects import Account, Kind
from sion.ledger.transactions import PROTOCOL_VERSION
from sion.ledger.validators import Validator, ValidatorSet

_CHAIN = Domain("chain")
TIME_MS_MAX = 2**62


class FundedAccount(Struct, frozen=True, array_like=True):
    keys: bytes
    balance: Amount

    def __post_init__(self) -> None:
        PublicKeys(self.keys)  # which checks them


class Genesis(Struct, frozen=True, array_like=True):
    version: int
    time_ms: Annotated[int, Meta(ge=0, le=TIME_MS_MAX)]
    pulse_ms: Annotated[int, Meta(ge=1)]
    validators: tuple[Validator, ...]
    accounts: tuple[FundedAccount, ...]
    faucet: Id | None = None
    """On a devnet, the account whose transfers are free."""
    manual_clock: bool = False

    def __post_init__(self) -> None:
        if self.version != PROTOCOL_VERSION:
            raise ValueError(f"protocol version {self.version} needs a newer sion")
        ValidatorSet(0, self.validators)  # which checks them
        if len({account.keys for account in self.accounts}) != len(self.accounts):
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
    def first_validators(self) -> ValidatorSet:
        return ValidatorSet(0, self.validators)

    @property
    def supply(self) -> int:
        return sum(account.balance for account in self.accounts)

    def pulse_at(self, time_ms: int) -> int:
        return max(0, time_ms - self.time_ms) // self.pulse_ms

    def objects(self) -> Iterator[tuple[bytes, bytes]]:
        for premise in GENESIS_PREMISES:
            yield premise.kind.key(premise.id), premise.encode()
        for account in self.accounts:
            digest = PublicKeys(account.keys).digest
            yield Kind.KEYS.key(digest), account.keys
            yield Kind.ACCOUNT.key(digest), Account(account.balance).encode()
