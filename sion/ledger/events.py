"""What successful transactions did to accounts and charters. Other subjects define their own.

A transfer's or a payment's event is derived from its transaction. Any other operation's events
are the detail of its outcome, so its receipt proves them.
"""

from msgspec import Struct

from sion.crypto.hashing import Domain
from sion.ledger.fields import Amount, Id

# A topic is listed like an account, so that its readers need not wade through payments.
TRUST_TOPIC = Domain("topic").digest(b"trust")
"""What changes an agent's record, or what is on offer."""
DEALS_TOPIC = Domain("topic").digest(b"deals")
"""New storage deals."""


class Event(Struct, frozen=True, array_like=True):
    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    def accounts(self) -> tuple[bytes, ...]:
        """The accounts whose history lists this event."""
        return ()

    def topic(self) -> bytes | None:
        return None

    def listed_under(self) -> tuple[bytes, ...]:
        topic = self.topic()
        return (*self.accounts(), topic) if topic else self.accounts()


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
    has_card: bool

    def topic(self) -> bytes | None:
        return TRUST_TOPIC if self.has_card else None


class Spawned(AgentEvent, frozen=True, tag="agent.spawned"):
    parent: Id
    budget: Amount
    has_card: bool

    def topic(self) -> bytes | None:
        return TRUST_TOPIC if self.has_card else None


class Suspended(AgentEvent, frozen=True, tag="agent.suspended"):
    pass


class Resumed(AgentEvent, frozen=True, tag="agent.resumed"):
    pass


class Revoked(AgentEvent, frozen=True, tag="agent.revoked"):
    def topic(self) -> bytes | None:
        return TRUST_TOPIC


class Narrowed(AgentEvent, frozen=True, tag="agent.narrowed"):
    lifted: bool


class CardChanged(AgentEvent, frozen=True, tag="agent.card"):
    def topic(self) -> bytes | None:
        return TRUST_TOPIC


class Reclaimed(AgentEvent, frozen=True, tag="agent.reclaimed"):
    amount: Amount
    to: Id
    """The backer's account, or the account of the parent whose budget grew."""
    parent: Id | None
    """That parent, if it was one."""

    def accounts(self) -> tuple[bytes, ...]:
        return self.account, self.by, self.to
