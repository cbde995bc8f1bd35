"""What a rule may see and change."""

from collections.abc import Callable

from msgspec.structs import replace

from sion.crypto.keys import KeyPolicy
from sion.ledger.objects import Account, Allotment, Bond, Charter, Kind, Narrowing
from sion.ledger.refusals import Refusal, Refused
from sion.ledger.transactions import Transaction
from sion.ledger.view import Agent, View

Record = Account | Allotment | Bond | Charter | Narrowing

_KINDS = {
    Account: Kind.ACCOUNT,
    Allotment: Kind.ALLOTMENT,
    Bond: Kind.BOND,
    Charter: Kind.CHARTER,
    Narrowing: Kind.NARROWING,
}


class Context(View):
    """One transaction's view of the state. Its writes take effect only if the rule returns."""

    def __init__(
        self,
        get: Callable[[bytes], bytes],
        transaction: Transaction,
        digest: bytes,
        policy: KeyPolicy,
        now: int,
    ) -> None:
        writes: dict[bytes, bytes] = {}
        super().__init__(lambda key: writes[key] if key in writes else get(key))
        self.writes = writes
        self.sender = transaction.sender
        self.consenting = transaction.consenting
        self.digest = digest
        self.policy = policy
        self.now = now

    def put(self, identifier: bytes, record: Record) -> None:
        self.put_bytes(_KINDS[type(record)], identifier, record.encode())

    def put_bytes(self, kind: Kind, identifier: bytes, value: bytes) -> None:
        self.writes[kind.key(identifier)] = value

    def credit(self, account: bytes, amount: int) -> None:
        record = self.account(account)
        self.put(account, replace(record, balance=record.balance + amount))

    def debit(self, account: bytes, amount: int) -> None:
        balance = self.account(account).balance
        if amount > balance:
            raise Refused(Refusal.INSUFFICIENT_BALANCE, amount, balance)
        self.credit(account, -amount)

    def existing_agent(self, identifier: bytes) -> Agent:
        agent = self.agent(identifier)
        if agent is None:
            raise Refused(Refusal.UNKNOWN_AGENT, identifier)
        return agent

    def acting_agent(self, identifier: bytes) -> Agent:
        """The sender's own agent, which must have standing."""
        agent = self.existing_agent(identifier)
        if agent.charter.account != self.sender:
            raise Refused(Refusal.NOT_THE_AGENT, identifier)
        for each in agent.lineage():
            refuse_if_revoked(each)
        for each in agent.lineage():
            if each.allotment.suspended_by:
                raise Refused(Refusal.CHARTER_SUSPENDED, each.id, each.allotment.suspended_by)
        return agent

    def refilled(self, agent: Agent) -> Allotment:
        allotment = agent.allotment
        return replace(allotment, tokens=allotment.tokens_at(self.now), refilled_at=self.now)


def refuse_if_revoked(agent: Agent) -> None:
    if agent.allotment.revoked_at is not None:
        raise Refused(Refusal.CHARTER_REVOKED, agent.id, agent.allotment.revoked_at)
