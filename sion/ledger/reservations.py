"""Reservations: a share of a claim's backing, set aside to compensate one who relies on it."""

import os
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from sion.crypto.hashing import Domain
from sion.ledger.assurance.policies import Policy
from sion.ledger.events import Event
from sion.ledger.fields import Amount, Id, Pulse, check_amount
from sion.ledger.objects import Kind, Record
from sion.ledger.operations import Operation

_RESERVATION = Domain("reservation")

ReservationStatus = Literal["Active", "Degraded", "Released", "Compensated"]


def reservation_id(claim: bytes, consumer: bytes, nonce: bytes) -> bytes:
    return _RESERVATION.digest(claim + consumer + nonce)


class Hold(Struct, frozen=True, array_like=True):
    atom: Id
    amount: Amount
    owed: Amount
    """Its share if that atom is broken when the claim falls: the amount over κ, up to the value."""


class Reservation(Record, frozen=True):
    """Degraded means that one of its bonds is broken, and the claim still stands."""

    kind = Kind.RESERVATION
    claim: Id
    consumer: Id
    value: Amount
    until: Pulse
    holds: tuple[Hold, ...]
    status: ReservationStatus = "Active"
    compensation: Amount = 0

    @property
    def live(self) -> bool:
        return self.status in ("Active", "Degraded")


class Accept(Operation, frozen=True):
    """Relies on a claim for `value`, and reserves κ times that of its backing."""

    code = 16
    claim: Id
    value: Amount
    until: Pulse
    policy: Policy = field(default_factory=Policy)
    # Shorter than a task's id, which is the nonce of the reservation that settling it makes.
    nonce: Annotated[bytes, Meta(max_length=16)] = field(default_factory=lambda: os.urandom(16))

    def __post_init__(self) -> None:
        check_amount(self.value)


class Release(Operation, frozen=True):
    """Ends the sender's reservation early."""

    code = 17
    reservation: Id


class ReservationEvent(Event, frozen=True):
    reservation: Id
    claim: Id
    consumer: Id

    def accounts(self) -> tuple[bytes, ...]:
        return (self.consumer,)


class Reserved(ReservationEvent, frozen=True, tag="reservation.made"):
    value: Amount
    reserved: Amount
    until: Pulse


class Released(ReservationEvent, frozen=True, tag="reservation.released"):
    pass


class Degraded(ReservationEvent, frozen=True, tag="reservation.degraded"):
    pass


class Compensated(ReservationEvent, frozen=True, tag="reservation.compensated"):
    to: Id
    """The consumer, or its backer if it is an agent."""
    amount: Amount

    def accounts(self) -> tuple[bytes, ...]:
        return self.consumer, self.to
