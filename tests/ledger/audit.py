"""What must hold of a chain after every block."""

from collections import defaultdict
from dataclasses import dataclass, field

from sion.ledger import objects
from sion.ledger.chain import Chain
from sion.ledger.events import Event, Paid, Registered, Spawned
from sion.ledger.objects import Kind
from sion.ledger.operations import Caveats
from sion.ledger.outcomes import Outcome, Result
from tests.ledger.model.world import Agent, World


def objects_of(world: World) -> dict[bytes, bytes]:
    """The model's state as the ledger would store it, but for accounts with nothing in them."""
    stored = {Kind.KEYS.key(digest): keys for digest, keys in world.keys.items()}
    for identifier, each in world.accounts.items():
        agent = each.agent and each.agent.id
        record = objects.Account(each.balance, each.keys, each.signer, agent, each.rotations)
        stored[Kind.ACCOUNT.key(identifier)] = record.encode()
    for atom, bond in world.bonds.items():
        stored[Kind.BOND.key(atom)] = objects.Bond(bond.amount, bond.owner, bond.label).encode()
    for agent in world.agents.values():
        stored |= {kind.key(agent.id): value for kind, value in _agent_objects(agent).items()}
    return without_blanks(stored)


def _agent_objects(agent: Agent) -> dict[Kind, bytes]:
    charter = objects.Charter(
        *(agent.account, agent.principal, agent.backer, agent.parent and agent.parent.id),
        *(agent.atom, agent.funding, agent.depth, agent.keyless, agent.caveats),
    )
    allotment = objects.Allotment(
        *(agent.remaining, agent.tokens, agent.burst, agent.rate, agent.refilled_at),
        *(agent.revoked_at, agent.suspended_by, agent.narrowing is not None, agent.reclaimed),
    )
    stored = {
        Kind.CHARTER: charter.encode(),
        Kind.ALLOTMENT: allotment.encode(),
        Kind.CARD: agent.card.encode(),
    }
    if limits := agent.narrowing:
        payees = None if limits.payees is None else tuple(sorted(limits.payees))
        stored[Kind.NARROWING] = objects.Narrowing(
            payees, limits.max_per_payment, limits.expires_at, limits.no_spawn
        ).encode()
    return stored


def without_blanks(stored: dict[bytes, bytes]) -> dict[bytes, bytes]:
    return {key: value for key, value in stored.items() if value not in (b"", bytes(8))}


def money_in(stored: dict[bytes, bytes]) -> int:
    holders = (Kind.ACCOUNT, Kind.ALLOTMENT, Kind.BOND)
    return sum(
        int.from_bytes(value[:8], "little") for key, value in stored.items() if key[0] in holders
    )


@dataclass
class Promise:
    """What a charter said when it was signed, and what its tree has paid since."""

    caveats: Caveats
    funding: int
    parent: "Promise | None"
    payments: list[tuple[int, int]] = field(default_factory=list)


class Spending:
    """Holds each tree of agents to its charter. It reads only the ledger's own transactions and
    events, so it would also catch a mistake that the ledger and the model share."""

    def __init__(self) -> None:
        self.promises: dict[bytes, Promise] = {}

    def record(self, result: Result) -> None:
        operation = result.transaction.operation
        children = iter(getattr(operation, "children", ()))
        for event in result.events:
            if isinstance(event, Registered):
                self.promises[event.agent] = Promise(operation.caveats, operation.funding, None)
            elif isinstance(event, Spawned):
                child, parent = next(children), self.promises[event.parent]
                self.promises[event.agent] = Promise(child.caveats, child.budget, parent)
            elif isinstance(event, Paid):
                promise = self.promises[event.agent]
                while promise:
                    self._charge(promise, event, result.outcome.pulse)
                    promise = promise.parent

    def _charge(self, promise: Promise, payment: Paid, now: int) -> None:
        caveats = promise.caveats
        assert now <= caveats.expires_at
        assert payment.amount <= caveats.max_per_payment
        assert caveats.payees is None or payment.payee in caveats.payees
        assert payment.receipt_claim or not caveats.receipts
        promise.payments.append((now, payment.amount))
        spent = 0
        for since, amount in reversed(promise.payments):
            spent += amount
            assert spent <= caveats.burst + caveats.rate * (now - since)
        assert spent <= promise.funding


def paged_events(chain: Chain, account: bytes | None, limit: int) -> list[tuple[Event, Outcome]]:
    events, start = [], 0
    while True:
        page = chain.history.events(start, limit, account, chain.head)
        events += page.events
        if not page.more:
            return events
        assert page.next > start
        start = page.next


def check_event_index(chain: Chain, results: list[Result]) -> None:
    everything = [(event, result.outcome) for result in results for event in result.events]
    assert paged_events(chain, None, 97) == everything
    by_account = defaultdict(list)
    for event, outcome in everything:
        for account in set(event.accounts()):
            by_account[account].append((event, outcome))
    for account, expected in by_account.items():
        assert paged_events(chain, account, 5) == expected, account.hex()
