"""A chain without a node around it, and the people who sign for it."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from types import MappingProxyType

import msgspec
from blake3 import blake3
from msgspec.structs import replace

from sion._native.state import KEY_BYTES, OBJECT_KEY, State
from sion._native.tree import DEPTH, NODE_KEY
from sion.crypto.keys import KeyPolicy, SigningKeys
from sion.crypto.verifier import BatchVerifier
from sion.ledger.chain import Chain, Limits
from sion.ledger.genesis import FundedAccount, Genesis
from sion.ledger.money import USD
from sion.ledger.operations import Caveats, Child, Operation, Pay, Register, Spawn, Transfer
from sion.ledger.outcomes import Outcome, Result
from sion.ledger.transactions import ChainDomains, Transaction, sign_envelope
from sion.ledger.validators import Validator
from sion.ledger.view import Agent, View, agent_id, keyless_account
from sion.node.admission import Admission

PULSE_MS = 10_000
LOWEST_KEY, END_OF_KEYS = bytes(KEY_BYTES), b"\xff" * KEY_BYTES


@cache
def keys(name: str) -> SigningKeys:
    """Lattice keys, which sign quickly, unless the name starts with `dual`."""
    policy = KeyPolicy.DUAL if name.startswith("dual") else KeyPolicy.LATTICE
    return SigningKeys(blake3(name.encode()).digest(), policy)


def account(name: str) -> bytes:
    return keys(name).public.digest


def genesis_of(balances: dict[str, int], validators: int = 1, time_ms: int = 0) -> Genesis:
    return Genesis(
        version=1,
        time_ms=time_ms,
        pulse_ms=PULSE_MS,
        validators=tuple(
            Validator(keys(f"dual validator {number}").public.encoded, 100_000)
            for number in range(validators)
        ),
        accounts=tuple(
            FundedAccount(keys(name).public.encoded, balance) for name, balance in balances.items()
        ),
        faucet=account("faucet") if "faucet" in balances else None,
    )


def leaves_of(state: State) -> Iterator[tuple[bytes, bytes]]:
    """Every key that has a leaf, in order, with its value."""
    key = LOWEST_KEY
    while (key := state.next_key(key)) != END_OF_KEYS:
        yield key, state.get(key)


def plain_root(values: dict[bytes, bytes]) -> bytes:
    """The state root of these keys, which took their slots in this order."""
    ordered = [LOWEST_KEY, *sorted(values)]
    following = dict(zip(ordered, [*ordered[1:], END_OF_KEYS], strict=True))
    level = [
        blake3(key + following[key] + value, key=OBJECT_KEY).digest()
        for key, value in {LOWEST_KEY: b"", **values}.items()
    ]
    empty = bytes(32)
    for _ in range(DEPTH):
        pairs = zip(level[::2], [*level[1::2], empty], strict=False)
        level = [blake3(left + right, key=NODE_KEY).digest() for left, right in pairs]
        empty = blake3(empty + empty, key=NODE_KEY).digest()
    return level[0]


class Runner:
    """Admits, executes and commits, one block at a time."""

    def __init__(self, folder: Path, genesis: Genesis, limits: Limits | None = None) -> None:
        self.folder, self.genesis, self.limits = folder, genesis, limits
        self.domains = ChainDomains(genesis.chain_id)
        self.chain: Chain | None = None
        self._verifier = BatchVerifier(threads=1)
        self.open()

    def open(self) -> None:
        self.chain = Chain(self.folder, self.genesis, self.limits)
        self.admission = Admission(self.chain, self._verifier)

    def close(self, *, crash: bool = False) -> None:
        if self.chain:
            chain, self.chain = self.chain, None
            chain.close(checkpoint=not crash)

    def restart(self, *, crash: bool = False) -> None:
        self.close(crash=crash)
        self.open()

    def execute(
        self, envelopes: Sequence[bytes], pulse: int, *, even_if_empty: bool = False
    ) -> list[list[Outcome]]:
        admitted = self.admission.admit(list(envelopes))
        time_ms = self.genesis.time_ms + pulse * PULSE_MS
        block = self.chain.execute(admitted, time_ms, even_if_empty=even_if_empty)
        answers = self.chain.commit(block)
        return [msgspec.msgpack.decode(answer, type=list[Outcome]) for answer in answers]

    def last_block(self) -> list[Result]:
        """With the ledger's own transaction, if it has one."""
        head = self.chain.head
        return [entry.result for entry in self.chain.history.entries(head, 0, head.transactions)]

    def objects(self) -> dict[bytes, bytes]:
        with self.chain.reading() as (state, _):
            return dict(leaves_of(state))

    def get(self, key: bytes) -> bytes:
        with self.chain.reading() as (state, _):
            return state.get(key)


def caveats(**changes: object) -> Caveats:
    """Burst 50, rate 0.05 and at most 10 a payment, until Pulse 100,000."""
    return replace(Caveats(10 * USD, 50 * USD, USD // 20, 100_000), **changes)


def child(budget: int = USD, *, name: str | None = None, fee_money: int = 0, **changes) -> Child:
    changes = {"burst": budget, "rate": 0} | changes
    return Child(budget, caveats(**changes), name and account(name), fee_money)


class Ledger(Runner):
    """Signs by name. Alice, Bob and `dual carol` start with 1,000 each."""

    BALANCES = MappingProxyType(dict.fromkeys(("alice", "bob", "dual carol", "faucet"), 1000 * USD))

    def __init__(self, folder: Path, limits: Limits | None = None) -> None:
        super().__init__(folder, genesis_of(self.BALANCES), limits)
        self.now = 0
        self.view = View(self.get)

    def transaction(self, name: str, operation: Operation, **changes: object) -> Transaction:
        signer = keys(name).public
        carried = None if self.view.keys(signer.digest) else signer
        return replace(
            Transaction(signer.digest, operation, self.now + 20, USD, carried), **changes
        )

    def sign(
        self,
        name: str,
        *operations: Operation,
        consenters: Sequence[str] = (),
        batched: bool = False,
        **changes: object,
    ) -> bytes:
        consenting = {account(each): keys(each) for each in consenters}
        changes = {"consenting": tuple(consenting)} | changes
        transactions = [self.transaction(name, each, **changes) for each in operations]
        return sign_envelope(
            self.domains, keys(name), transactions, batched=batched, consenters=consenting
        )[0]

    def submit(self, envelope: bytes) -> list[Outcome]:
        return self.execute([envelope], self.now)[0]

    def run(self, name: str, operation: Operation, **options: object) -> Outcome:
        return self.submit(self.sign(name, operation, **options))[0]

    def must(self, name: str, operation: Operation, **options: object) -> Outcome:
        outcome = self.run(name, operation, **options)
        assert outcome.ok, outcome.reason
        return outcome

    def register(
        self, name: str, funding: int = 100 * USD, backer: str = "alice", **changes: object
    ) -> bytes:
        """An agent with 1 of fee money."""
        operation = Register(account(name), caveats(**changes), funding)
        outcome = self.must(backer, operation, consenters=[name])
        self.must("faucet", Transfer(account(name), USD))
        return agent_id(outcome.digest)

    def spawn(self, parent: str, name: str, budget: int = 10 * USD, **changes: object) -> bytes:
        """A keyed child of the account's agent, with 1 of fee money."""
        operation = Spawn(self.agent_of(parent), (child(budget, name=name, **changes),))
        outcome = self.must(parent, operation, consenters=[name])
        self.must("faucet", Transfer(account(name), USD))
        return agent_id(outcome.digest)

    def spawn_keyless(self, parent: str, fee_money: int) -> tuple[bytes, bytes]:
        """The child's id and its account."""
        operation = Spawn(self.agent_of(parent), (child(fee_money=fee_money),))
        identifier = agent_id(self.must(parent, operation).digest)
        return identifier, keyless_account(identifier)

    def pay(self, name: str, amount: int, payee: str = "shop") -> Outcome:
        return self.run(name, Pay(self.agent_of(name), account(payee), amount))

    def agent_of(self, name: str) -> bytes:
        return self.view.account(account(name)).agent

    def agent(self, name: str) -> Agent:
        return self.view.agent(self.agent_of(name))

    def balance(self, name: str) -> int:
        return self.view.account(account(name)).balance
