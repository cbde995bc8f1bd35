"""Typed reads of the state, the same over a node's store and over a light client's proofs."""

from collections.abc import Callable, Iterator
from typing import Literal, TypeVar

from msgspec import Struct

from sion.crypto.hashing import Domain
from sion.crypto.keys import PublicKeys
from sion.ledger.bonds import BOND_CLASSES, Assumption, Bond, Premise, bond_atom
from sion.ledger.claims import Claim, ClaimInfo, ClaimState
from sion.ledger.fields import Amount, Id
from sion.ledger.objects import Account, Allotment, Charter, Kind, Narrowing, Record

DEPTH_MAX = 8

_AGENT = Domain("agent")
_KEYLESS_ACCOUNT = Domain("keyless account")

R = TypeVar("R", bound=Record)

Standing = Literal["active", "suspended", "revoked", "expired"]


def agent_id(transaction: bytes, position: int = 0) -> bytes:
    """The id of the agent that a transaction registers, or of the n-th that it spawns."""
    return _AGENT.digest(transaction + position.to_bytes(2, "little"))


def keyless_account(agent: bytes) -> bytes:
    return _KEYLESS_ACCOUNT.digest(agent)


class Agent(Struct, frozen=True):
    """An agent with all its ancestors, since their status and narrowings bind it too."""

    id: Id
    charter: Charter
    allotment: Allotment
    narrowing: Narrowing | None
    parent: "Agent | None"

    def lineage(self) -> Iterator["Agent"]:
        """Itself, then each ancestor up to the root."""
        agent: Agent | None = self
        while agent:
            yield agent
            agent = agent.parent

    @property
    def revoked(self) -> bool:
        return any(agent.allotment.revoked_at is not None for agent in self.lineage())

    @property
    def has_standing(self) -> bool:
        return not (self.revoked or any(agent.allotment.suspended_by for agent in self.lineage()))

    def is_over(self, now: int) -> bool:
        """Whether it can never act again. A suspension or a narrowing can be undone."""
        return self.revoked or now > self.charter.caveats.expires_at

    def standing(self, now: int) -> Standing:
        if not self.has_standing:
            return "revoked" if self.revoked else "suspended"
        return "expired" if now > self.expires_at else "active"

    @property
    def narrowings(self) -> list[Narrowing]:
        return [agent.narrowing for agent in self.lineage() if agent.narrowing]

    # The limits in force: the charter's, tightened by every narrowing on the lineage.

    @property
    def expires_at(self) -> int:
        ends = (each.expires_at for each in self.narrowings if each.expires_at is not None)
        return min([self.charter.caveats.expires_at, *ends])

    @property
    def max_per_payment(self) -> int:
        limits = (narrowing.max_per_payment for narrowing in self.narrowings)
        return min([self.charter.caveats.max_per_payment, *(x for x in limits if x is not None)])

    @property
    def payees(self) -> tuple[bytes, ...] | None:
        lists = [self.charter.caveats.payees, *(each.payees for each in self.narrowings)]
        sets = [set(payees) for payees in lists if payees is not None]
        return tuple(sorted(set.intersection(*sets))) if sets else None

    @property
    def may_delegate(self) -> bool:
        forbidden = any(narrowing.no_spawn for narrowing in self.narrowings)
        return self.charter.caveats.may_delegate and not forbidden

    def can_spend(self, now: int) -> int:
        """The most that its payments could add up to in this Pulse."""
        if self.standing(now) != "active":
            return 0
        return min(self.allotment.remaining, self.allotment.tokens_at(now))


class View:
    """Reads through `get`, which gives a key's value, or no bytes for an absent object."""

    def __init__(self, get: Callable[[bytes], bytes]) -> None:
        self.get = get

    def load(self, record: type[R], identifier: bytes) -> R | None:
        value = self.get(record.kind.key(identifier))
        return record.decode(value) if value else None

    def account(self, account: bytes) -> Account:
        return Account.decode(self.get(Kind.ACCOUNT.key(account)))

    def keys(self, digest: bytes) -> PublicKeys | None:
        value = self.get(Kind.KEYS.key(digest))
        return PublicKeys(value) if value else None

    def signing_keys(self, account: bytes) -> bytes:
        """The digest of the keys that sign for an account."""
        signer = self.account(account).signer or account
        return self.account(signer).keys or signer

    def agent(self, agent: bytes) -> Agent | None:
        value = self.get(Kind.CHARTER.key(agent))
        if not value:
            return None
        charter = Charter.decode(value, lambda: self.get(Kind.EVIDENCE_POLICY.key(agent)))
        allotment = Allotment.decode(self.get(Kind.ALLOTMENT.key(agent)))
        narrowing = None
        if allotment.narrowed:
            narrowing = Narrowing.decode(self.get(Kind.NARROWING.key(agent)))
        parent = self.agent(charter.parent) if charter.parent else None
        return Agent(agent, charter, allotment, narrowing, parent)

    def card(self, agent: bytes) -> str:
        return self.get(Kind.CARD.key(agent)).decode()

    def bond_of(self, owner: bytes, label: str) -> Bond | None:
        """An owner's label names one bond, whatever its class."""
        bonds = (self.load(Bond, bond_atom(owner, label, each)) for each in BOND_CLASSES)
        return next(filter(None, bonds), None)

    def atom(self, atom: bytes) -> Assumption | None:
        if bond := self.load(Bond, atom):
            label = f"bond:{bond.owner.hex()}:{bond.label}"
            return Assumption(atom, bond.atom_class, label, bond.unslashed, bond)
        if premise := self.load(Premise, atom):
            cost = premise.attack_cost or 0
            return Assumption(atom, premise.atom_class, premise.label, cost, None)
        return None

    def claim(self, claim: bytes, now: int) -> ClaimInfo | None:
        state = self.load(ClaimState, claim)
        return None if state is None else self.with_body(claim, state, now)

    def with_body(self, claim: bytes, state: ClaimState, now: int) -> ClaimInfo:
        body = Claim.decode(state.issuer, self.get(Kind.CLAIM_BODY.key(claim)))
        return ClaimInfo(claim, body, state, state.status(now))


class AccountInfo(Struct, frozen=True):
    """An account as of one block. An id that the ledger has never seen has a balance of zero."""

    id: Id
    balance: Amount
    agent: Id | None
    signer: Id | None
    rotations: int
    signing_keys: Id
    keys_on_ledger: bool


class AgentInfo(Struct, frozen=True):
    """An agent as of one block, with its card, its own balance and its tree's bond."""

    agent: Agent
    card: str
    fee_balance: int
    bond: int


def account_info(view: View, account: bytes) -> AccountInfo:
    record = view.account(account)
    keys = view.signing_keys(account)
    known = view.keys(keys) is not None
    return AccountInfo(
        account, record.balance, record.agent, record.signer, record.rotations, keys, known
    )


def agent_info(view: View, identifier: bytes) -> AgentInfo | None:
    agent = view.agent(identifier)
    if agent is None:
        return None
    bond = view.load(Bond, agent.charter.atom)
    balance = view.account(agent.charter.account).balance
    return AgentInfo(agent, view.card(identifier), balance, bond.unslashed if bond else 0)
