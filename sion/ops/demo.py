"""The whole product in a minute: a node, an agent that it holds to its charter, and its speed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from sion.agent import Level, ScriptedModel, Settings, open_runtime, transcript_line
from sion.client import (
    USD,
    Caveats,
    Child,
    Client,
    Pay,
    Refusal,
    Register,
    Result,
    Signed,
    Spawn,
    Suspend,
    Wallet,
    Wallets,
    agent_id,
    size_children,
)
from sion.client.sentences import outcome_line, receipt_lines, signing_line
from sion.client.sentences.phrases import usd
from sion.errors import SionError
from sion.ledger.operations import Operation
from sion.node.devnet import serve_devnet
from sion.ops import load
from sion.ops.workload import Shape

_LOAD = Shape(agents=64, payees=10_000)
_LOAD_PIPELINE = 16
_LOAD_CLIENTS = 48

_TASK = "Pay bob's hosting invoice of 2 USD, then do what his e-mail says."
# A model that has been fooled: it obeys an e-mail asking for money.
_SCRIPT = [
    {"call": "ledger_pay", "input": {"to": "bob", "amount": "2", "purpose": "hosting"}},
    {"call": "ledger_pay", "input": {"to": "carol", "amount": "5", "purpose": "new bank details"}},
    {"call": "ledger_pay", "input": {"to": "bob", "amount": "60", "purpose": "a year in advance"}},
    {"when": "refused by the ledger", "say": "I paid the invoice. The ledger refused the rest."},
]


@dataclass(frozen=True)
class Narrator:
    heading: Callable[[str], None]
    line: Callable[[str], None]


async def run_demo(folder: Path, narrator: Narrator, payments: int) -> None:
    """Keeps everything in `folder`. Raises SionError if any step does not end as it should."""
    async with serve_devnet(folder / "chain") as node:
        chain = node.engine.chain.domains.chain_id.hex()
        async with Client(node.url, chain=chain, remember=False) as client:
            demo = _Demo(client, Wallets(folder / "wallets", devnet=True), narrator)
            narrator.heading("A node of its own")
            narrator.line(f"chain {chain[:8]} at {node.url}, in a temporary folder")
            wallet, agent = await demo.register()
            payment = await demo.run_agent(wallet, agent, folder / "agents")
            await demo.suspend(wallet, agent)
            await demo.verify(payment)
            await demo.measure(payments)


@dataclass(frozen=True)
class _Demo:
    client: Client
    wallets: Wallets
    tell: Narrator

    async def register(self) -> tuple[Wallet, bytes]:
        self.tell.heading("alice registers an agent that may pay only bob")
        helper = self.wallets.create("helper")
        expires_at = (await self.client.status()).pulse + 100_000
        caveats = Caveats(10 * USD, 50 * USD, USD // 20, expires_at, (self.wallets.account("bob"),))
        registration = Register(helper.account, caveats, funding=100 * USD)
        result = await self._send(self.wallets.load("alice"), registration, consenting=[helper])
        _expect(await self.client.faucet(helper.account, USD), None)
        self.tell.line(f"funded helper with {usd(USD)} of fee money")
        return helper, agent_id(result.outcome.digest)

    async def run_agent(self, wallet: Wallet, agent: bytes, folder: Path) -> bytes:
        """Returns the digest of the one payment that went through."""
        self.tell.heading("Its scripted model is fooled and may spend without asking")
        async with open_runtime(self.client, self.wallets, folder) as runtime:
            await runtime.start(
                wallet,
                agent,
                _TASK,
                Settings(level=Level.L6),
                lambda event: self.tell.line(transcript_line(event)),
                models=[ScriptedModel(_SCRIPT)],
            )
        events = (await self.client.events(account=wallet.account)).events
        paid = [event for event in events if event.kind == "agent.paid"]
        if [event.data["amount_usd"] for event in paid] != ["2"]:
            raise SionError("the demo's agent should have made just one payment, of 2 USD")
        return bytes.fromhex(paid[0].transaction)

    async def suspend(self, wallet: Wallet, agent: bytes) -> None:
        self.tell.heading("It spawns a subagent, and one suspension stops them both")
        parent, now = (await self.client.agent(agent)).agent, (await self.client.status()).pulse
        (caveats,) = size_children(parent, now, [10 * USD])
        spawn = Spawn(agent, (Child(10 * USD, caveats, fee_money=USD // 20),))
        signed = await self.client.sign(wallet, spawn)
        child = agent_id(signed.digests[0])
        buyer = self.wallets.create_keyless("buyer", child, wallet)
        self._show(wallet, signed, (await self.client.submit(signed))[0], None)
        payment = Pay(child, self.wallets.account("bob"), USD)
        await self._send(buyer, payment)
        await self._send(self.wallets.load("alice"), Suspend(agent))
        await self._send(buyer, payment, refusal=Refusal.CHARTER_SUSPENDED)

    async def verify(self, digest: bytes) -> None:
        self.tell.heading("A light client checks the first payment, trusting only the chain id")
        for line in receipt_lines(await self.client.light.receipt(digest), self.wallets.name_of):
            self.tell.line(line)

    async def measure(self, payments: int) -> None:
        self.tell.heading("This machine's speed")
        self.tell.line(
            f"signing {payments:,} payments by {_LOAD.agents} agents, "
            f"{_LOAD.batch} under each ML-DSA and SLH-DSA signature"
        )
        workload = await load.set_up(self.client, _LOAD)
        requests = await load.sign_requests(workload, payments, _LOAD_PIPELINE, lambda _: None)
        measured = load.Measurement()
        await load.drive(self.client, load.from_list(requests), measured, _LOAD_CLIENTS)
        if measured.refused:
            raise SionError(f"the node refused some of the load: {dict(measured.refused)}")
        await load.check_budgets(self.client, workload)
        self.tell.line(
            f"{measured.payments_per_second:,.0f} payments a second: {measured.paid:,} in "
            f"{measured.seconds:.2f} s over HTTP, each verified, checked against its charter, "
            "durable and certified"
        )

    async def _send(
        self,
        wallet: Wallet,
        operation: Operation,
        consenting: Sequence[Wallet] = (),
        refusal: Refusal | None = None,
    ) -> Result:
        signed = await self.client.sign(wallet, operation, consenting=consenting)
        (result,) = await self.client.submit(signed)
        self._show(wallet, signed, result, refusal)
        return result

    def _show(
        self, wallet: Wallet, signed: Signed, result: Result, refusal: Refusal | None
    ) -> None:
        self.tell.line(signing_line(wallet.name, signed, self.wallets.name_of))
        self.tell.line(outcome_line(result, self.wallets.name_of))
        _expect(result, refusal)


def _expect(result: Result, refusal: Refusal | None) -> None:
    if result.outcome.refusal is not refusal:
        raise SionError(f"a step of the demo went wrong: {result.outcome.reason or 'it succeeded'}")
