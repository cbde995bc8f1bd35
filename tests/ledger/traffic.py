"""Seeded random blocks of transfers and agents' work. `trade` adds the other operations.

Most of each choice is sensible, so that deep states are reached.
"""

from random import Random

from msgspec.structs import replace

from sion.crypto.keys import SigningKeys
from sion.ledger import operations as ops
from sion.ledger.fields import PULSE_MAX
from sion.ledger.money import AMOUNT_MAX, USD
from sion.ledger.transactions import ChainDomains, Transaction, sign_envelope
from sion.ledger.view import DEPTH_MAX, agent_id, keyless_account
from tests.ledger.harness import account, keys
from tests.ledger.model import Model
from tests.ledger.model.ids import TREASURY
from tests.ledger.model.world import Agent

BALANCES = {
    "alice": 100_000 * USD,
    "bob": 100_000 * USD,
    "dual carol": 100_000 * USD,
    "faucet": 1_000_000 * USD,
    "whale": AMOUNT_MAX // 2 - 2_000_000 * USD,
}
TRADERS = {f"dual trader {number}": 100_000 * USD for number in range(5)}
TRADERS["dual whale"] = AMOUNT_MAX // 2
NAMES = [*BALANCES, *(f"key {number}" for number in range(22)), "dual key"]

Intent = tuple[bytes, ops.Operation]
"""A sender and what it asks for."""


class Traffic:
    """Looks at the model to choose, and never changes it."""

    DRAWS = (4, 20, 60)
    """How many intents are drawn for a batch, which keeps those of its signer."""

    def __init__(self, seed: int, model: Model) -> None:
        self.random = Random(seed)
        self.model, self.world = model, model.world
        self.domains = ChainDomains(model.chain_id)
        self.now = 0
        self.keyring = {account(name): keys(name) for name in (*NAMES, *TRADERS)}
        self.people = [account(name) for name in BALANCES if name != "faucet"]
        self.others = [account(name) for name in NAMES if name not in BALANCES]
        self.shops = [TREASURY, bytes(32), b"\xff" * 32, self.people[0], self.others[0]]
        self.sent: list[bytes] = []
        self.transactions: dict[bytes, Transaction] = {}
        self.weights = {
            self.transfer: 8,
            self.fee_money: 8,
            self.rotate: 2,
            self.register: 4,
            self.spawn: 12,
            self.pay: 30,
            self.set_card: 2,
            self.suspend: 4,
            self.resume: 6,
            self.revoke: 2,
            self.narrow: 6,
            self.reclaim: 6,
        }

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def pick(self, *options):
        return self.random.choice(options)

    def rarely(self, usual, *unusual):
        return self.pick(*unusual) if self.chance(0.04) else usual

    def up_to(self, limit: int) -> int:
        """Often at a limit, or just past it."""
        some = self.random.randint(0, limit)
        return min(
            AMOUNT_MAX, self.rarely(self.pick(some, some // 4, some // 16), limit, limit + 1)
        )

    # Blocks and envelopes

    def pause(self) -> int:
        return self.rarely(self.pick(0, 0, 1, 1, 3), 30, 30, 300, 1100, 2**30)

    def block(self) -> list[bytes]:
        self.now += self.pause()
        self.live = {each.id for each in self.world.agents.values() if each.live(self.now)}
        # Oversight of one agent and its own acts then often meet in the same block.
        self.focus = None
        self.focus = self.agent()
        envelopes: list[bytes] = []
        for _ in range(self.random.randint(0, 14)):
            if self.sent and self.chance(0.06):
                envelopes.append(self.random.choice(self.pick(self.sent, self.sent[-6:])))
            else:
                envelopes.append(self.envelope())
                self.sent.append(envelopes[-1])
        if self.chance(0.025):
            envelopes += self.descent()
        return envelopes

    def descent(self) -> list[bytes]:
        """One batch in which each new child spawns the next, until one is too deep.

        A line that grew a block at a time would mostly be revoked or expire on the way.
        """
        able = [
            each
            for each in self.world.agents.values()
            if each.has_standing and each.live(self.now + 1) and each.caveats.may_delegate
            if not each.narrowings and self.world.accounts[each.account].balance > 20_000
        ]
        if not able:
            return []
        top = self.pick(*able)
        signer, sender, agent = self.keys_for(top.account), top.account, top.id
        burst, fee_money = top.tokens_at(self.now), self.world.accounts[sender].balance
        budget, rate, transactions = top.remaining, top.rate, []
        for _ in range(top.depth, DEPTH_MAX + 1):
            budget, burst, rate = budget // 2, burst // 2, rate // 2
            fee_money = fee_money * 3 // 4
            child = ops.Child(budget, replace(top.caveats, burst=burst, rate=rate), None, fee_money)
            spawn, nonce = ops.Spawn(agent, (child,)), self.random.randbytes(16)
            transactions.append(Transaction(sender, spawn, self.now, USD, signer.public, (), nonce))
            agent = agent_id(self.domains.transaction.digest(transactions[-1].encode()))
            sender = keyless_account(agent)
        return [self.batch(signer, transactions)]

    def batch(self, signer: SigningKeys, transactions: list[Transaction]) -> bytes:
        envelope, digests = sign_envelope(self.domains, signer, transactions, batched=True)
        self.transactions.update(zip(digests, transactions, strict=True))
        return envelope

    def envelope(self) -> bytes:
        sender, operation = self.intent()
        signer = self.rarely(self.keys_for(sender), self.any_keys(), self.keyring.get(sender))
        signer = signer or self.any_keys()
        intents = [(sender, operation)]
        if self.chance(0.3):
            more = [self.intent() for _ in range(self.pick(*self.DRAWS))]
            intents += [
                each for each in more if self.keys_for(each[0]) is signer or self.chance(0.02)
            ]
        transactions = [self.transaction(signer, *intent) for intent in intents]
        if self.chance(0.04):
            transactions.append(self.random.choice(transactions))
        consenters = {
            each: self.rarely(self.keys_for(each), self.any_keys())
            for transaction in transactions
            for each in transaction.consenting
        }
        batched = self.chance(0.9 if self.world.accounts[sender].signer else 0.1)
        envelope, digests = sign_envelope(
            self.domains, signer, transactions, batched=batched, consenters=consenters
        )
        self.transactions.update(zip(digests, transactions, strict=True))
        return self.damaged(envelope) if self.chance(0.05) else envelope

    def transaction(self, signer: SigningKeys, sender: bytes, operation) -> Transaction:
        children = getattr(operation, "children", [operation])
        consenting = [each.account for each in children if getattr(each, "account", None)]
        unknown = signer.public.digest not in self.world.keys
        return Transaction(
            sender,
            operation,
            valid_until=self.rarely(
                self.now + self.pick(0, 20, 20, 1000), max(0, self.now - 1), self.now + 1001
            ),
            max_fee=self.rarely(USD, 0, 1099, 1100, 2**64 - 1),
            keys=signer.public if self.rarely(unknown, not unknown) else None,
            consenting=tuple(self.rarely(consenting, [], [*consenting, self.anyone()])),
            nonce=self.random.randbytes(16),
        )

    def damaged(self, envelope: bytes) -> bytes:
        def patched(at: int, data: bytes) -> bytes:
            return envelope[:at] + data + envelope[at + len(data) :]

        late = len(envelope) - self.random.randint(1, 2420)
        return self.pick(
            patched(late, bytes([envelope[late] ^ 1 << self.random.randrange(8)])),
            patched(1, bytes([envelope[1] ^ 1])),
            envelope[: self.random.randrange(len(envelope))],
            envelope + b"\0",
            patched(0, b"\2"),
            patched(37, (512 * 1024 + 1).to_bytes(4, "little")),
            patched(41, b"\xc8"),
        )

    def keys_for(self, sender: bytes) -> SigningKeys:
        keyed = self.world.accounts[sender].signer or sender
        return self.keyring.get(self.world.keys_of(keyed)) or self.any_keys()

    def any_keys(self) -> SigningKeys:
        return keys(self.pick(*NAMES))

    # Who

    def agent(self, wanted=lambda agent: agent.has_standing) -> Agent | None:
        agents = list(self.world.agents.values())
        if self.focus and self.chance(0.25):
            return self.pick(*self.focus.lineage, self.focus)
        fitting = [each for each in agents[-60:] if each.id in self.live and wanted(each)]
        pool = fitting if fitting and self.chance(0.9) else agents
        return self.pick(*pool) if pool else None

    def anyone(self) -> bytes:
        agents = [agent.account for agent in self.world.agents.values()]
        return self.pick(*self.pick(self.people, self.others, self.shops, agents or self.people))

    def free_account(self, backer: bytes) -> bytes:
        charters = {each: self.world.accounts[each].agent for each in self.others}
        free = [each for each, agent in charters.items() if not (agent and agent.live(self.now))]
        other = self.rarely(self.pick(*(free or self.others)), *self.others[:2])
        return self.rarely(other, backer)

    def above(self, agent: Agent) -> bytes:
        lineage = [each.account for each in agent.lineage]
        return self.rarely(self.pick(agent.backer, self.pick(*lineage)), self.anyone())

    def payees(self, within: tuple[bytes, ...] | None) -> tuple[bytes, ...] | None:
        if within is None and self.chance(0.5):
            return None
        pool = self.rarely(self.shops if within is None else within, self.shops)
        return self.rarely(tuple(sorted(each for each in pool if self.chance(0.85))), None)

    # What

    def intent(self) -> Intent:
        (choose,) = self.random.choices(list(self.weights), list(self.weights.values()))
        if not self.live:
            choose = self.pick(self.register, self.register, self.transfer)
        sender, operation = choose() or self.transfer()
        if hasattr(operation, "agent"):
            operation = replace(operation, agent=self.rarely(operation.agent, sender))
        return self.rarely(sender, self.anyone()), operation

    def transfer(self) -> Intent:
        sender, to = self.anyone(), self.anyone()
        if agent := self.world.accounts[sender].agent:
            below = [each for each in self.world.agents.values() if agent in each.lineage]
            to = self.pick(to, agent.backer, self.pick(*below).account)
        # An id that starts like the sender's, as a slip in its last digit would.
        to = self.rarely(to, sender, sender[:31] + b"?", self.random.randbytes(32))
        balance = self.world.accounts[sender].balance
        amount = self.up_to(min(balance, 1000 * USD))
        if sender not in self.people:
            amount = self.rarely(amount, balance - 1100, balance - 1099, AMOUNT_MAX)
        return sender, ops.Transfer(to, max(1, amount))

    def fee_money(self) -> Intent:
        agent = self.agent(lambda each: self.world.accounts[each.account].balance < 5000)
        return account("faucet"), ops.Transfer(agent.account, USD)

    def rotate(self) -> Intent:
        return self.anyone(), ops.RotateKeys(self.any_keys().public.encoded)

    def register(self) -> Intent:
        backer = self.rarely(self.pick(*self.people), *self.others)
        scale = 10**17 if backer == account("whale") else 1000 * USD
        caveats = ops.Caveats(
            max_per_payment=self.rarely(self.up_to(scale), AMOUNT_MAX),
            burst=self.pick(self.up_to(scale), self.up_to(scale), self.up_to(AMOUNT_MAX)),
            # The last two wrap around 64 bits when many Pulses multiply them.
            rate=self.pick(0, 7, self.up_to(scale // 100), 2**59, 2**34),
            expires_at=self.rarely(
                self.pick(self.now + 25, self.now + 400, PULSE_MAX - 1, PULSE_MAX), self.now
            ),
            payees=self.payees(None),
            receipts=self.chance(0.8),
            may_delegate=self.chance(0.9),
        )
        bond = (
            self.up_to(USD)
            if self.chance(0.6 if self.keys_for(backer).public.hash_key else 0.1)
            else 0
        )
        funding = self.rarely(self.up_to(scale), AMOUNT_MAX)
        return backer, ops.Register(self.free_account(backer), caveats, funding, bond, self.text())

    def spawn(self) -> Intent:
        parent, count = self.agent(), self.pick(1, 1, 1, 2, 4)
        return parent.account, ops.Spawn(parent.id, tuple(self.child(parent) for _ in range(count)))

    def child(self, parent: Agent) -> ops.Child:
        limits = parent.caveats
        sooner = min(limits.expires_at, self.now + self.pick(1, 10))
        later = min(PULSE_MAX, limits.expires_at + 1)
        caveats = ops.Caveats(
            max_per_payment=self.pick(limits.max_per_payment, self.up_to(limits.max_per_payment)),
            burst=self.up_to(self.pick(parent.tokens_at(self.now), parent.burst)),
            rate=self.up_to(parent.rate),
            expires_at=self.rarely(
                self.pick(sooner, sooner, later) if self.chance(0.24) else limits.expires_at,
                self.now,
            ),
            payees=self.payees(limits.payees),
            receipts=self.rarely(limits.receipts, not limits.receipts),
            may_delegate=self.chance(0.9),
        )
        keyed = self.free_account(parent.backer) if self.chance(0.3) else None
        balance = self.world.accounts[parent.account].balance
        fee_money = self.rarely(balance // 3, 0, balance)
        return ops.Child(self.up_to(parent.remaining), caveats, keyed, fee_money, self.text())

    def pay(self) -> Intent:
        agent = self.agent(lambda each: each.has_standing and each.remaining)
        limits = [agent.remaining, agent.tokens_at(self.now), agent.caveats.max_per_payment]
        limits += [each.max_per_payment or AMOUNT_MAX for each in agent.narrowings]
        edge = self.pick(min(limits), self.pick(*limits)) + self.pick(0, 0, 1)
        amount = edge if self.chance(0.35) else self.up_to(min(limits))
        payee = self.rarely(self.pick(*(agent.caveats.payees or self.shops)), self.anyone())
        evidence = self.random.randbytes(32) if self.chance(0.2) else None
        amount = min(AMOUNT_MAX, max(1, amount))
        return agent.account, ops.Pay(agent.id, payee, amount, self.text(), evidence)

    def set_card(self) -> Intent:
        agent = self.agent()
        return agent.account, ops.SetCard(agent.id, self.pick(self.text(), "x" * 2048))

    def suspend(self) -> Intent:
        agent = self.agent(lambda each: each.parent)
        return self.above(agent), ops.Suspend(agent.id)

    def resume(self) -> Intent:
        agent = self.agent(lambda each: each.suspended_by)
        return self.pick(self.above(agent), agent.suspended_by or agent.backer), ops.Resume(
            agent.id
        )

    def revoke(self) -> Intent:
        agent = self.agent()
        return self.above(agent), ops.Revoke(agent.id)

    def narrow(self) -> Intent:
        agent = self.agent(self.pick(lambda each: each.narrowing, lambda each: True))
        return self.above(agent), ops.Narrow(
            agent.id,
            payees=self.payees(None),
            max_per_payment=self.pick(None, self.up_to(agent.caveats.max_per_payment)),
            expires_at=self.pick(None, None, self.now + self.pick(0, 5, 500)),
            no_spawn=self.chance(0.15),
            lift=self.chance(0.25),
        )

    def reclaim(self) -> Intent:
        over = [each for each in self.world.agents.values() if each.id not in self.live]
        orphans = [each for each in over if each.parent and each.parent.id in self.live]
        waiting = [each for each in orphans if not each.reclaimed]
        agent = self.pick(*(self.pick(over, waiting, waiting, []) or [self.agent()]))
        return self.pick(agent.principal, self.above(agent)), ops.Reclaim(agent.id)

    def text(self) -> str:
        return self.pick("", "", "tea", "café ☕ 𝄞", "x" * 512)
