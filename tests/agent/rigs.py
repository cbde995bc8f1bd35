"""Two ways to run the real loop: over made-up tools, and as an agent on a real node."""

from contextlib import AsyncExitStack
from dataclasses import dataclass, field

from sion.agent import (
    Audience,
    Conversation,
    Level,
    Runtime,
    Say,
    ScriptedModel,
    SessionRecord,
    Settings,
    transcript_line,
)
from sion.agent.messages import CallResult
from sion.agent.policy import Effect
from sion.agent.record import Marks
from sion.agent.tools import Tool
from sion.client import USD, Caveats, Client, Register, Wallet, Wallets, agent_id
from sion.profiles.equipping import open_equipped_runtime

SESSION = "5e55" * 4


def session_record(identifier=SESSION, **changes):
    fields = {"chain": "c" * 64, "agent": "a" * 64, "wallet": "helper", "settings": Settings()}
    return SessionRecord(id=identifier, **fields | {"started_seconds": 0.0} | changes)


def call(tool, **input):
    return {"call": tool, "input": input}


def pay(amount="2", to="bob", purpose="hosting"):
    return call("ledger_pay", to=to, amount=amount, purpose=purpose)


class Replies:
    """A model that gives or raises these, and keeps the prompts that it was given."""

    name = "made-up:model"
    spec = None

    def __init__(self, *replies):
        self.replies, self.prompts = list(replies), []

    async def reply(self, prompt, on_text=None):
        self.prompts.append(prompt)
        reply = self.replies.pop(0)
        if isinstance(reply, Exception):
            raise reply
        return await reply(prompt) if callable(reply) else reply


class Rig:
    """Each effect has a tool of its name, which notes its calls in `ran`. There is no node."""

    def __init__(self, store, bill):
        self.store = store
        self.tools = {}
        self.ran = []
        self.lines = []
        self.now = 1000.0
        self.session_id = SESSION
        self.verify = None
        self.runtime = Runtime(None, None, store, bill, self._equip, lambda: self.now)
        for effect in Effect:
            self.add(effect.value, effect)

    def add(self, name, effect, action=None, schema=None, **traits):
        async def run(call):
            self.ran.append(call.text)
            return await action(call) if callable(action) else action or "fine"

        self.tools[name] = Tool(name, "", schema or {}, effect, run, **traits)

    async def start(self, model, marks=None, **settings):
        settings = Settings(**{"level": Level.L6, "may_ask": False} | settings)
        record = session_record(self.session_id, settings=settings, marks=marks or Marks())
        async with self.store.new(record) as session:
            return await self._run(session, model, Say("Work."))

    async def resume(self, model=None, answer=None):
        async with self.store.take(self.session_id) as session:
            return await self._run(session, model or self.model, answer)

    async def _equip(self, conversation, equipment, stack):
        own = [tool for tool in equipment.tools if not tool.name.startswith("ledger_")]
        equipment.tools[:] = [*own, *self.tools.values()]
        equipment.verify = self.verify

    async def _run(self, session, model, answer):
        self.model = ScriptedModel(model) if isinstance(model, list) else model
        audience = Audience(lambda event: self.lines.append(transcript_line(event)))
        self.conversation = Conversation(self.runtime, session, None, ["a"], [self.model], audience)
        async with AsyncExitStack() as stack:
            await self.conversation.equip(stack)
            self.listed = self.conversation.toolset.listed
            await self.conversation.run(answer)
        return session


def results(session):
    return [(each.status, each.text) for each in session.messages if isinstance(each, CallResult)]


async def register_helper(client, wallets, wallet):
    caveats = Caveats(
        max_per_payment=10 * USD,
        burst=20 * USD,
        rate=0,
        expires_at=1000,
        payees=(wallets.account("bob"),),
        receipts=True,
        may_delegate=True,
    )
    registration = Register(wallet.account, caveats, 20 * USD, 0, "")
    result = await client.send(wallets.load("alice"), registration, consenting=[wallet])
    assert result.ok
    await client.faucet(wallet.account, USD)
    return agent_id(result.outcome.digest)


@dataclass
class Helper:
    client: Client
    wallets: Wallets
    wallet: Wallet
    agent: bytes
    lines: list[str] = field(default_factory=list)

    def listen(self, event):
        self.lines.append(transcript_line(event))

    @property
    def answers(self):
        return [line.strip() for line in self.lines if line.startswith(("  ←", "  ✗"))]

    async def run(self, script, level=Level.L6, **settings):
        models = [ScriptedModel(script) if isinstance(script, list) else script] if script else []
        async with open_equipped_runtime(self.client, self.wallets) as runtime:
            settings = Settings(level=level, **settings)
            return await runtime.start(
                self.wallet, self.agent, "Work.", settings, self.listen, models=models
            )

    async def resume(self, session, answer=None):
        async with open_equipped_runtime(self.client, self.wallets) as runtime:
            return await runtime.resume(session, self.listen, answer)

    async def remaining_usd(self):
        return (await self.client.agent(self.agent)).agent.allotment.remaining / USD

    async def fee_money(self):
        return (await self.client.account(self.wallet.account)).balance
