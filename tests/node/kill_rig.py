"""Pays through a node until it dies, and holds the next one to all that was answered."""

import asyncio
import itertools
import random

from sion.client import (
    USD,
    Caveats,
    KeyPolicy,
    NodeUnreachable,
    OutcomeUnknown,
    Pay,
    Register,
    Wallet,
    agent_id,
)
from tests.actors import ALICE, BOB

BOB_AT_GENESIS = 100_000 * USD
BUDGET = 1000 * USD
PAYMENTS_A_BATCH = 20
RECHECKED = 50


class Payer:
    """An agent that pays bob batches of 1 micro-USD each, and opens a new account beside them."""

    def __init__(self, seed=0):
        self.answered, self.in_doubt = {}, []
        self.doubts_that_had_run = self.doubts = self._checked = 0
        self._wallet, self._chance = (
            Wallet.generate("payer", KeyPolicy.LATTICE),
            random.Random(seed),
        )

    async def register(self, client):
        assert (await client.faucet(self._wallet.account, BUDGET)).ok
        charter = Register(self._wallet.account, Caveats(1, BUDGET, USD, 100_000, None), BUDGET)
        result = await client.send(ALICE, charter, consenting=[self._wallet])
        assert result.ok
        self._agent = agent_id(result.outcome.digest)
        self._signer = await client.signer(self._wallet)

    async def pay_until_it_stops(self, client, senders=3):
        async def keep_paying():
            while True:
                batch = [Pay(self._agent, BOB.account, 1, "a test")] * PAYMENTS_A_BATCH
                newcomer = Pay(self._agent, self._chance.randbytes(32), 1, "a test")
                signed = self._signer.sign([*batch, newcomer])
                try:
                    await self._submit(client, signed)
                except (OutcomeUnknown, NodeUnreachable):
                    self.in_doubt.append(signed)
                    return

        await asyncio.gather(*(keep_paying() for _ in range(senders)))

    async def check_exactly_once(self, client, *, everything=False):
        """Looks up and sends again what was answered since the last check, and some before it."""
        start = 0 if everything else max(0, self._checked - RECHECKED)
        recent = list(itertools.islice(self.answered.items(), start, None))
        for _, (first, *_) in recent[-RECHECKED:]:
            found = await client.transaction(first.digest)
            assert getattr(found, "outcome", None) == first, f"{first} was answered, and is {found}"

        ran = [hasattr(await client.transaction(x.digests[0]), "outcome") for x in self.in_doubt]
        await self._check_money(client, len(self.answered) + sum(ran))
        self.doubts += len(ran)
        self.doubts_that_had_run += sum(ran)
        while self.in_doubt:
            await self._submit(client, self.in_doubt.pop())

        for at in range(0, len(recent), 500):
            envelopes, outcomes = zip(*recent[at : at + 500], strict=True)
            again = await client.submit_envelopes(envelopes)
            assert again == list(outcomes), "a repeat did not get its first outcome"
        await self._check_money(client, len(self.answered))
        self._checked = len(self.answered)

    async def _submit(self, client, signed):
        results = await client.submit(signed)
        assert all(result.ok for result in results), [each.outcome.reason for each in results]
        self.answered[signed.envelope] = [result.outcome for result in results]

    async def _check_money(self, client, batches):
        received = (await client.light.account(BOB.account)).value.balance - BOB_AT_GENESIS
        spent = BUDGET - (await client.agent(self._agent)).agent.allotment.remaining
        due = PAYMENTS_A_BATCH * batches
        assert received == due, f"bob was paid {due} micro-USD, and has received {received}"
        assert spent == due + batches, f"{due + batches} micro-USD were paid, and {spent} spent"
