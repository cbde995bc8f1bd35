"""What successful transactions did.

A transfer's or a payment's event is derived from its transaction. Any other operation's events
are the detail of its outcome, so its receipt proves them.
"""

from typing import TYPE_CHECKING, Union

import msgspec
from msgspec import Struct

from sion.ledger.fields import Amount, Id
from sion.ledger.operations import Pay, Transfer
from sion.ledger.transactions import Transaction


class Event(Struct, frozen=True, array_like=True):
    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    def accounts(self) -> tuple[bytes, ...]:
        """The accounts whose history lists this event."""
        return ()


class Transferred(Event, frozen=True, tag="transfer"):
    sender: Id
    to: Id
    amount: Amount

    def accounts(self) -> tuple[bytes, ...]:
        return self.sender, self.to


class KeysRotated(Event, frozen=True, tag="keys.rotated"):
    account: Id
    keys: Id

    def accounts(self) -> tuple[bytes, ...]:
        return (self.account,)


class Paid(Event, frozen=True, tag="agent.paid"):
    agent: Id
    account: Id
    payee: Id
    amount: Amount
    purpose: str
    evidence: Id | None
    receipt_claim: Id | None

    def accounts(self) -> tuple[bytes, ...]:
        return self.account, self.payee


class AgentEvent(Event, frozen=True):
    """Something that the account `by` did to an agent."""

    agent: Id
    account: Id
    by: Id

    def accounts(self) -> tuple[bytes, ...]:
        return self.account, self.by


class Registered(AgentEvent, frozen=True, tag="agent.registered"):
    funding: Amount
    bond: Amount


class Spawned(AgentEvent, frozen=True, tag="agent.spawned"):
    parent: Id
    budget: Amount


class Suspended(AgentEvent, frozen=True, tag="agent.suspended"):
    pass


class Resumed(AgentEvent, frozen=True, tag="agent.resumed"):
    pass


class Revoked(AgentEvent, frozen=True, tag="agent.revoked"):
    pass


class Narrowed(AgentEvent, frozen=True, tag="agent.narrowed"):
    lifted: bool


class CardChanged(AgentEvent, frozen=True, tag="agent.card"):
    pass


class Reclaimed(AgentEvent, frozen=True, tag="agent.reclaimed"):
    amount: Amount
    to: Id
    """The backer's account, or the account of the parent whose budget grew."""
    parent: Id | None
    """That parent, if it was one."""

    def accounts(self) -> tuple[bytes, ...]:
        return self.account, self.by, self.to


def _tagged(kind: type[Event]) -> list[type[Event]]:
    below = [each for subclass in kind.__subclasses__() for each in _tagged(subclass)]
    return [kind, *below] if kind.__struct_config__.tag else below


if TYPE_CHECKING:
    AnyEvent = Event
else:
    AnyEvent = Union[*_tagged(Event)]

_DECODER = msgspec.msgpack.Decoder(list[AnyEvent])


def encode_events(events: list[Event]) -> bytes:
    return msgspec.msgpack.encode(events)


def decode_events(encoded: bytes) -> list[Event]:
    try:
        return _DECODER.decode(encoded)
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from None


def events_of(transaction: Transaction, detail: bytes) -> list[Event]:
    """The events of a transaction that succeeded with this detail."""
    match transaction.operation:
        case Transfer(to, amount):
            return [Transferred(transaction.sender, to, amount)]
        case Pay(agent, payee, amount, purpose, evidence):
            claim = detail or None
            return [Paid(agent, transaction.sender, payee, amount, purpose, evidence, claim)]
    return decode_events(detail)
