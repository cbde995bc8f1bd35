"""Two ways to run the real loop: over made-up tools, and as an agent on a real node."""

from dataclasses import dataclass, field

from sion.agent import Level, ScriptedModel, SessionRecord, open_runtime, transcript_line
from sion.agent.loop import Loop
from sion.agent.messages import CallResult, PersonMessage
from sion.agent.policy import Effect
from sion.agent.runtime import guarded
from sion.agent.tools import Tool, Toolset
from sion.client import USD, Caveats, Client, Register, Wallet, Wallets, agent_id

SESSION = "5e55" * 4


def session_record(identifier=SESSION, **changes):
    fields = {"chain": "c" * 64, "agent": "a" * 64, "wallet": "helper", "model": None}
    fields |= {"level": Level.L6, "turns_max": 32, "system": "", "task": "Work."}
    return SessionRecord(id=identifier, **fields | {"started_seconds": 0.0} | changes)


def pay(amount="2", to="bob", purpose="hosting"):
    return {"call": "ledger_pay", "input": {"to": to, "amount": amount, "purpose": purpose}}


class Rig:
    """Each effect has a tool of its name, which notes its calls in `ran`."""

    def __init__(self, store):
        self.store = store
        self.tools = {}
        self.ran = []
        self.lines = []
        for effect in Effect:
            self.add(effect.value, effect)

    def add(self, name, effect, action=None, schema=None):
        async def run(call):
            self.ran.append(call.text)
            return await action(call) if action else "fine"

        self.tools[name] = Tool(name, "", schema or {}, effect, run)

    async def start(self, model, **changes):
        async with self.store.create(session_record(**changes), PersonMessage("Work.")) as session:
            return await self._run(session, model)

    async def resume(self, model):
        async with self.store.take(SESSION) as session:
            return await self._run(session, model)

    async def _run(self, session, model):
        model = ScriptedModel(model) if isinstance(model, list) else model
        toolset = guarded(Toolset(self.tools.values()), session, lambda: 0)
        await Loop(session, model, toolset, lambda e: self.lines.append(transcript_line(e))).run()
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

    async def run(self, script, level=Level.L6):
        async with open_runtime(self.client, self.wallets) as runtime:
            model = ScriptedModel(script)
            return await runtime.start(
                self.wallet, self.agent, "Work.", model, self.listen, level=level
            )

    async def remaining_usd(self):
        return (await self.client.agent(self.agent)).agent.allotment.remaining / USD

    async def fee_money(self):
        return (await self.client.account(self.wallet.account)).balance
