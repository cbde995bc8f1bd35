"""A population of agents and payees on a devnet, and the signed payments between them."""

import itertools
import os
import random
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from sion.client.signing import Signer
from sion.crypto.keys import (
    HASH_SIGNATURE_BYTES,
    LATTICE_SIGNATURE_BYTES,
    SEED_BYTES,
    KeyPolicy,
    SigningKeys,
)
from sion.errors import SionError
from sion.ledger.fields import PAYEES_MAX
from sion.ledger.money import USD
from sion.ledger.operations import Caveats, Operation, Pay, Register, SetCard, Transfer
from sion.ledger.transactions import BATCH_MAX, VALIDITY_PULSES_MAX
from sion.ledger.view import agent_id

BUDGET = 100_000 * USD
FEE_MONEY = 100_000 * USD
PAYMENT_MAX = 1000
PAYEE_OPENING_BALANCE = 1
PAYEES_LISTED_MIN = 64
_SETUP_REQUEST_BYTES = 4 << 20


@dataclass(frozen=True)
class Shape:
    agents: int
    payees: int
    batch: int = BATCH_MAX
    """Payments under each signature."""
    policy: KeyPolicy = KeyPolicy.DUAL

    def signed_bytes(self, payments: int) -> int:
        """About how much memory so many signed payments take."""
        signature = LATTICE_SIGNATURE_BYTES + HASH_SIGNATURE_BYTES * (self.policy is KeyPolicy.DUAL)
        return payments * (160 + signature // self.batch)


@dataclass
class Payer:
    signer: Signer
    payees: tuple[bytes, ...]
    agent: bytes = b""
    signed_total: int = 0
    """What all the payments signed for it add up to."""


class Workload:
    """Each agent has receipts on and a payee list of its own, and the lists cover all payees.

    All keys are new and are not kept, so runs on one devnet do not disturb each other.
    """

    def __init__(self, faucet: Signer, shape: Shape) -> None:
        listed = min(shape.payees, max(PAYEES_LISTED_MIN, -(-shape.payees // shape.agents)))
        if listed > PAYEES_MAX:
            raise SionError(f"an agent lists at most {PAYEES_MAX} payees; use more agents")
        self.shape, self._faucet = shape, faucet
        self._valid_until = faucet.now + VALIDITY_PULSES_MAX
        self._random = random.Random()
        self.payees = [self._random.randbytes(32) for _ in range(shape.payees)]
        # Shuffled, so that an agent's payees are not neighbours in the state.
        dealt = itertools.cycle(self._random.sample(self.payees, shape.payees))
        self.payers = [
            Payer(self._new_signer(shape.policy), tuple(sorted(itertools.islice(dealt, listed))))
            for _ in range(shape.agents)
        ]
        self._turns = itertools.cycle(self.payers)

    def set_up(self) -> Iterator[list[bytes]]:
        """Requests to submit one after another, which open every account and charter."""
        backer = self._new_signer(KeyPolicy.LATTICE)
        grants = itertools.chain(
            [Transfer(backer.account, (BUDGET + USD) * len(self.payers))],
            (Transfer(payer.signer.account, FEE_MONEY) for payer in self.payers),
            (Transfer(payee, PAYEE_OPENING_BALANCE) for payee in self.payees),
        )
        batches = iter(lambda: list(itertools.islice(grants, BATCH_MAX)), [])
        yield from _requests(self._sign(self._faucet, batch) for batch in batches)
        with _signing_threads() as threads:
            yield from _requests(
                threads.map(lambda payer: self._register(backer, payer), self.payers)
            )
            yield from _requests(threads.map(self._introduce, self.payers))

    def payments(self, count: int) -> list[bytes]:
        """Envelopes with this many payments in all, from each agent in turn."""
        sizes = [self.shape.batch] * (count // self.shape.batch) + [count % self.shape.batch]
        plans = [(next(self._turns), size) for size in sizes if size]
        with _signing_threads() as threads:
            signed = list(threads.map(lambda plan: self._pay(*plan), plans))
        for (payer, _), (_, total) in zip(plans, signed, strict=True):
            payer.signed_total += total
        return [envelope for envelope, _ in signed]

    def _pay(self, payer: Payer, count: int) -> tuple[bytes, int]:
        payees = self._random.choices(payer.payees, k=count)
        amounts = self._random.choices(range(1, PAYMENT_MAX + 1), k=count)
        payments = [
            Pay(payer.agent, payee, amount, "metered use")
            for payee, amount in zip(payees, amounts, strict=True)
        ]
        return self._sign(payer.signer, payments), sum(amounts)

    def _register(self, backer: Signer, payer: Payer) -> bytes:
        caveats = Caveats(PAYMENT_MAX, BUDGET, USD, self._valid_until + 1, payer.payees)
        signed = backer.sign(
            [Register(payer.signer.account, caveats, BUDGET)],
            consenters=[payer.signer],
            valid_until=self._valid_until,
        )
        payer.agent = agent_id(signed.digests[0])
        return signed.envelope

    def _introduce(self, payer: Payer) -> bytes:
        """An account's first transaction carries its keys."""
        envelope = self._sign(payer.signer, [SetCard(payer.agent, "Makes load for a benchmark.")])
        payer.signer = replace(payer.signer, keys_on_ledger=True)
        return envelope

    def _sign(self, signer: Signer, operations: Sequence[Operation]) -> bytes:
        return signer.sign(operations, valid_until=self._valid_until).envelope

    def _new_signer(self, policy: KeyPolicy) -> Signer:
        keys = SigningKeys(os.urandom(SEED_BYTES), policy)
        return replace(self._faucet, account=keys.public.digest, keys=keys, keys_on_ledger=False)


def _signing_threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), "sion-sign")


def _requests(envelopes: Iterable[bytes]) -> Iterator[list[bytes]]:
    request: list[bytes] = []
    size = 0
    for envelope in envelopes:
        request.append(envelope)
        size += len(envelope)
        if size >= _SETUP_REQUEST_BYTES:
            yield request
            request, size = [], 0
    if request:
        yield request
