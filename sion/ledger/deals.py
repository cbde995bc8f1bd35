"""Storage deals: a provider is paid for each round in which it proves that it has the data."""

from typing import Literal

from msgspec import Struct

from sion.crypto.bundle import LEAF_BYTES
from sion.crypto.hashing import Domain
from sion.ledger.events import DEALS_TOPIC, Event
from sion.ledger.fields import (
    Amount,
    Id,
    InvalidOperation,
    Pulse,
    check_amount,
    check_range,
    check_text,
)
from sion.ledger.objects import Kind, Record
from sion.ledger.operations import Operation

CHALLENGES_MAX = 16
LEAVES_MAX = 2**40
ROUNDS_MAX = 1_000_000
ROUND_STEP = 8
"""Rounds begin at multiples of this, so that many deals share the blocks that open them."""
ROUND_LENGTH_MAX = 100_000
LOCATOR_BYTES_MAX = 256
PROVEN_LEAVES_MAX = 64
ABANDONED_ROUNDS = 3

_DEAL = Domain("deal")
_SEED = Domain("storage seed")
_LEAF = Domain("storage challenge")

DealStatus = Literal["Open", "Active", "Closed"]


def deal_id(transaction: bytes) -> bytes:
    """The id of the deal that a transaction posts."""
    return _DEAL.digest(transaction)


def round_seed(deal: bytes, beacon: bytes) -> bytes:
    return _SEED.digest(deal + beacon)


class DealTerms(Struct, frozen=True, array_like=True):
    root: Id
    """Of a Merkle log over the data, in leaves of at most 4,096 bytes."""
    leaves: int
    price: Amount
    """For each round."""
    rounds: int
    accept_by: Pulse
    round_length: int = 16
    challenges: int = 4
    collateral: Amount = 0
    locator: str = ""
    """Where the provider gets the data."""

    def __post_init__(self) -> None:
        check_range("the number of leaves", self.leaves, 1, LEAVES_MAX)
        check_range("the number of rounds", self.rounds, 1, ROUNDS_MAX)
        check_amount(self.escrow)
        check_range("a round's length in Pulses", self.round_length, ROUND_STEP, ROUND_LENGTH_MAX)
        if self.round_length % ROUND_STEP:
            raise InvalidOperation(f"a round's length must be a multiple of {ROUND_STEP} Pulses")
        check_range("the number of challenges a round", self.challenges, 1, CHALLENGES_MAX)
        check_text("locator", self.locator, LOCATOR_BYTES_MAX)

    @property
    def escrow(self) -> int:
        return self.price * self.rounds


class Deal(Record, frozen=True):
    kind = Kind.DEAL
    client: Id
    agent: Id | None
    refund_to: Id
    """The client, or the backer of the agent whose budget paid."""
    provider: Id | None
    terms: DealTerms
    status: DealStatus = "Open"
    start: Pulse | None = None
    round: int | None = None
    """The latest round that a block opened."""
    seed: Id | None = None
    opened: int = 0
    """How many rounds had a block. The others are refunded, and not missed."""
    proven: int = 0
    unproven: int = 0
    """How many have opened since the last proof."""
    collected: int = 0
    forfeited: Amount = 0

    @property
    def money(self) -> int:
        if self.status == "Closed":
            return 0
        collateral = self.terms.collateral if self.status == "Active" else 0
        return self.terms.escrow - self.collected * self.terms.price + collateral

    @property
    def end(self) -> int | None:
        """The first Pulse after its last round."""
        terms = self.terms
        return None if self.start is None else self.start + terms.rounds * terms.round_length

    def round_at(self, now: int) -> int | None:
        """None before the first round and after the last."""
        if self.start is None or self.end is None or not self.start <= now < self.end:
            return None
        return (now - self.start) // self.terms.round_length

    def awaits_proof(self, now: int) -> bool:
        return self.status == "Active" and self.unproven > 0 and self.round == self.round_at(now)

    def missed_in_a_row(self, now: int) -> int:
        return self.unproven - self.awaits_proof(now)

    def challenged_leaves(self) -> list[int]:
        """The leaves that prove its latest round."""
        if self.seed is None or self.round is None:
            return []
        prefix = self.seed + self.round.to_bytes(8, "little")
        digests = (_LEAF.digest(prefix + bytes([k])) for k in range(self.terms.challenges))
        return [int.from_bytes(digest[:8], "big") % self.terms.leaves for digest in digests]


class PostDeal(Operation, frozen=True):
    """Escrows the price of every round, from the sender's balance or from `agent`'s budget."""

    code = 25
    terms: DealTerms
    provider: Id | None = None
    agent: Id | None = None
    evidence: Id | None = None
    """A claim, for an escrow above the charter's evidence threshold."""

    def __post_init__(self) -> None:
        if self.provider is None and self.terms.collateral == 0:
            raise InvalidOperation(
                "a deal that anyone may accept needs collateral; ask for some, or name a provider"
            )


class AcceptDeal(Operation, frozen=True):
    code = 26
    deal: Id


class LeafProof(Struct, frozen=True, array_like=True):
    leaf: bytes
    path: tuple[Id, ...]

    def __post_init__(self) -> None:
        check_range("a leaf's size in bytes", len(self.leaf), 0, LEAF_BYTES)
        check_range("the number of hashes in a path", len(self.path), 0, LEAVES_MAX.bit_length())


class RoundProof(Struct, frozen=True, array_like=True):
    """`leaves` answers `Deal.challenged_leaves`, in order."""

    deal: Id
    round: Pulse
    leaves: tuple[LeafProof, ...]

    def __post_init__(self) -> None:
        check_range("the number of leaves in a round's proof", len(self.leaves), 1, CHALLENGES_MAX)


class ProveStorage(Operation, frozen=True):
    """Proves the current round of one or more deals, all or none. It publishes those leaves."""

    code = 27
    proofs: tuple[RoundProof, ...]

    def __post_init__(self) -> None:
        leaves = sum(len(proof.leaves) for proof in self.proofs)
        check_range("the number of leaves in a transaction", leaves, 1, PROVEN_LEAVES_MAX)


class SettleDeal(Operation, frozen=True):
    """Collects the price of the rounds that are proven and unpaid."""

    code = 28
    deal: Id


class CloseDeal(Operation, frozen=True):
    code = 29
    deal: Id


class DealEvent(Event, frozen=True):
    deal: Id
    client: Id
    provider: Id | None

    def accounts(self) -> tuple[bytes, ...]:
        return self.client, self.provider or self.client


class DealPosted(DealEvent, frozen=True, tag="storage.posted"):
    escrow: Amount
    agent: Id | None

    def topic(self) -> bytes | None:
        return DEALS_TOPIC


class DealAccepted(DealEvent, frozen=True, tag="storage.accepted"):
    collateral: Amount
    start: Pulse
    end: Pulse


class RoundOpened(DealEvent, frozen=True, tag="storage.round"):
    round: int

    def accounts(self) -> tuple[bytes, ...]:
        return (self.provider or self.client,)


class RoundProven(DealEvent, frozen=True, tag="storage.proven"):
    round: int


class DealSettled(DealEvent, frozen=True, tag="storage.settled"):
    rounds: int
    amount: Amount


class DealClosed(DealEvent, frozen=True, tag="storage.closed"):
    to_provider: Amount
    refund_to: Id
    refund: Amount
    forfeited: Amount

    def accounts(self) -> tuple[bytes, ...]:
        return self.client, self.provider or self.client, self.refund_to
