"""A chain with people who post bonds, make claims and rule on them."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from types import MappingProxyType

from msgspec.structs import replace

from sion.crypto.keys import KeyPolicy
from sion.ledger.assurance.backing import load_backing
from sion.ledger.assurance.decisions import Decision, decide
from sion.ledger.assurance.formulas import (
    Atom,
    AtomClass,
    Formula,
    Reference,
    all_of,
    atom_id,
    signature_formula,
)
from sion.ledger.assurance.policies import Policy
from sion.ledger.bonds import Bond, PostBond, bond_atom
from sion.ledger.catalog import decode_events
from sion.ledger.challenges import OpenChallenge, Rule
from sion.ledger.claims import Claim, IssueClaim
from sion.ledger.events import Event
from sion.ledger.money import USD
from sion.ledger.objects import TREASURY
from sion.ledger.operations import Operation
from sion.ledger.outcomes import Outcome
from sion.ledger.refusals import Refusal
from sion.ledger.reservations import Accept, Reservation
from tests.ledger.harness import Ledger, account

ISSUER, AUDITOR, REVIEWER, JUDGE = "dual issuer", "dual auditor", "dual reviewer", "dual judge"
SIG = signature_formula(KeyPolicy.DUAL)
TEE = Atom(atom_id(AtomClass.HARDWARE, "tee:amd-sev-snp"))
NOWHERE = b"?" * 32
STANDARD = Policy()


def usd(amount: float) -> int:
    return round(amount * USD)


def ids(*names: str) -> tuple[bytes, ...]:
    return tuple(sorted(map(account, names)))


class Market(Ledger):
    """Helpers take amounts in USD. The judge has an adjudicator's bond of 100,000.

    Unless a test says otherwise, a claim is the issuer's, names that judge, is valid for 1,000
    Pulses and can be challenged for 100 more. Alice relies on it, and Bob challenges it.
    """

    BALANCES = MappingProxyType(
        dict.fromkeys(("alice", "bob", "faucet", ISSUER, AUDITOR, REVIEWER, JUDGE), 10**6 * USD)
    )

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._serials = count()
        self.judge = self.adjudicator(100_000, "adjudicator")

    def refusal(self, name: str, operation: Operation, **options: object) -> Refusal | None:
        return self.run(name, operation, **options).refusal

    def event(self, name: str, operation: Operation) -> Event:
        """The first event of an operation that must succeed."""
        return decode_events(self.must(name, operation).detail)[0]

    def must_all(self, name: str, operations: list[Operation]) -> list[Outcome]:
        """In one block."""
        batches = (operations[at : at + 256] for at in range(0, len(operations), 256))
        answers = self.execute([self.sign(name, *batch) for batch in batches], self.now)
        outcomes = [outcome for each in answers for outcome in each]
        assert [each.reason for each in outcomes if not each.ok] == []
        return outcomes

    def seal(self, pulse: int) -> list[Event]:
        """Seals an empty block. Returns the events of what fell due."""
        self.now = pulse
        self.execute([], pulse, even_if_empty=True)
        return [event for result in self.last_block() for event in result.events]

    @contextmanager
    def gains(self) -> Iterator[dict[str, float]]:
        """Fills in how each balance changed, in USD and apart from fees."""
        accounts = {name: account(name) for name in (*self.BALANCES, "agent")}
        accounts["treasury"] = TREASURY
        before = {each: self.view.account(each).balance for each in accounts.values()}
        height, history, changes = self.chain.head.height, self.chain.history, {}
        yield changes
        for header in map(history.header, range(height + 1, self.chain.head.height + 1)):
            for entry in history.entries(header, 0, header.transactions):
                before[entry.result.transaction.sender] -= entry.outcome.fee
                before[TREASURY] += entry.outcome.fee
        for name, each in accounts.items():
            if change := self.view.account(each).balance - before[each]:
                changes[name] = change / USD

    def bond(self, amount: float, label: str = "a", owner: str = ISSUER) -> Atom:
        self.must(owner, PostBond(label, usd(amount)))
        return Atom(bond_atom(account(owner), label))

    def bonds(self, *amounts: float) -> list[Atom]:
        return [self.bond(amount, label) for label, amount in zip("abcd", amounts, strict=False)]

    def adjudicator(self, amount: float, label: str = "court", owner: str = JUDGE) -> bytes:
        return self.event(owner, PostBond(label, usd(amount), AtomClass.ADJUDICATOR)).atom

    def stake(self, atom: Atom) -> Bond:
        return self.view.load(Bond, atom.id)

    def draft(self, formula: Formula, issuer: str = ISSUER, **changes: object) -> Claim:
        subject = f"statement {next(self._serials)}"
        claim = Claim(account(issuer), "note/v1", subject, b"", formula, 1000)
        return replace(claim, **{"adjudicator": self.judge, "challenge_period": 100} | changes)

    def issue(self, formula: Formula, issuer: str = ISSUER, **changes: object) -> Reference:
        claim = self.draft(formula, issuer, **changes)
        assert self.event(issuer, IssueClaim.of(claim)).claim == claim.id
        return Reference(claim.id)

    def try_issue(self, formula: Formula, issuer: str = ISSUER, **changes) -> Refusal | None:
        return self.refusal(issuer, IssueClaim.of(self.draft(formula, issuer, **changes)))

    def backed(self, amount: float, **changes: object) -> tuple[Reference, Atom]:
        """A claim on its signature and one bond."""
        bond = self.bond(amount)
        return self.issue(all_of(SIG, bond), **changes), bond

    def status(self, claim: Reference) -> str:
        return self.view.claim(claim.id, self.now).status

    def decide(self, claim: Reference, value: float, policy: Policy = STANDARD) -> Decision:
        return decide(load_backing(self.view, claim.id, self.now), usd(value), policy)

    def try_accept(self, claim: Reference, value: float, **terms: object) -> Refusal | None:
        return self.refusal("alice", Accept(claim.id, usd(value), self.now + 500, **terms))

    def accept(self, claim: Reference, value: float, by: str = "alice", **terms: object) -> bytes:
        terms = {"until": self.now + 500} | terms
        return self.event(by, Accept(claim.id, usd(value), **terms)).reservation

    def reservation(self, identifier: bytes) -> Reservation:
        return self.view.load(Reservation, identifier)

    def challenge(self, claim: Reference, atom: Atom, deposit: float = 1, by: str = "bob") -> bytes:
        evidence = next(self._serials).to_bytes(32)
        return self.event(by, OpenChallenge(claim.id, atom.id, evidence, usd(deposit))).challenge

    def uphold(self, claim: Reference, atom: Atom) -> list[Event]:
        return decode_events(self.must(JUDGE, Rule(self.challenge(claim, atom), True)).detail)
