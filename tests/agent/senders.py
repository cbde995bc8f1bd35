"""Agents whose tools are called directly, over a client whose submissions can be made to fail."""

import os
from dataclasses import dataclass, replace

import pytest

from sion.agent.batching import Batcher
from sion.agent.journal import Journal, RecordingToolset, ReplayingToolset
from sion.agent.messages import Call
from sion.agent.sessions import SessionStore
from sion.agent.tools import CallInDoubt, Toolset
from sion.agent.transactions import Sender
from sion.client import (
    USD,
    Caveats,
    Child,
    Client,
    OutcomeUnknown,
    Register,
    Spawn,
    agent_id,
    size_children,
)
from sion.crypto.keys import KeyPolicy
from tests.actors import ALICE


class Faulty(Client):
    """Each submission meets the next fault, which is given the means to deliver it."""

    def __init__(self, url, *faults):
        super().__init__(url)
        self.faults, self.batches = list(faults), []

    async def submit(self, signed):
        self.batches.append(signed.digests)
        submit = super().submit
        if self.faults and (fault := self.faults.pop(0)):
            await fault(lambda: submit(signed))
        return await submit(signed)


async def lose_request(_):
    raise OutcomeUnknown("lost")


async def lose_answer(deliver):
    await deliver()
    raise OutcomeUnknown("lost")


@dataclass
class Agents:
    """Senders that share a batcher. Only what they send goes through `faulty`."""

    client: Client
    faulty: Faulty
    store: SessionStore

    def __post_init__(self):
        self.batcher = Batcher(self.faulty, self.store)

    async def register(self, name, policy=KeyPolicy.LATTICE, fee_money=USD, **caveats):
        """One of alice's, with 100 USD."""
        wallets = await self.client.wallets()
        wallet = wallets.create(name, policy)
        limits = Caveats(100 * USD, 100 * USD, 0, 100_000, **caveats)
        registration = Register(wallet.account, limits, 100 * USD)
        result = await self.client.send(ALICE, registration, consenting=[wallet])
        await self.client.faucet(wallet.account, fee_money)
        agent = agent_id(result.outcome.digest)
        return Sender(self.faulty, wallets, wallet, agent, self._journal(), self.batcher)

    async def spawn(self, parent, *fee_money):
        """A keyless child with 10 USD for each amount of fee money."""
        held = (await self.client.agent(parent.agent)).agent
        sized = size_children(held, 0, [10 * USD] * len(fee_money))
        children = [
            Child(10 * USD, each, None, fees) for each, fees in zip(sized, fee_money, strict=True)
        ]
        result = await self.client.send(parent.wallet, Spawn(parent.agent, tuple(children)))
        agents = [agent_id(result.outcome.digest, index) for index in range(len(children))]
        return [
            replace(
                self.new_session(parent),
                wallet=parent.wallet.keyless_child("child", agent),
                agent=agent,
            )
            for agent in agents
        ]

    async def interrupted(self, make_call, faults, pulses):
        """Makes a call that these faults leave in doubt, and after some Pulses makes it again."""
        self.faulty.faults = list(faults)
        with pytest.raises(CallInDoubt):
            await make_call()
        await self.client.advance(pulses)
        return await make_call()

    def new_session(self, sender):
        return replace(sender, journal=self._journal())

    def _journal(self):
        return Journal(self.store, os.urandom(8).hex())


def caller(sender, tools):
    """`await call("tool", name=value)` gives the Output of a call through the journal."""
    toolset = ReplayingToolset(RecordingToolset(Toolset(tools), sender.journal), sender.journal)

    async def call(tool, **given):
        made = Call("", tool, given)
        return await toolset.admit(made) or await toolset.run(made)

    return call


async def remaining_usd(sender):
    return (await sender.client.agent(sender.agent)).agent.allotment.remaining / USD


@pytest.fixture
async def agents(client):
    async with SessionStore.open() as store, Faulty(client.url) as faulty:
        yield Agents(client, faulty, store)
