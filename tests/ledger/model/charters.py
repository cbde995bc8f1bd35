"""Registering an agent, and what it may then do: pay, spawn and describe itself."""

from copy import copy

from sion.ledger.assurance.formulas import And, Atom, AtomClass
from sion.ledger.claims import Claim
from sion.ledger.operations import Caveats, Child, Pay, Register, SetCard, Spawn
from sion.ledger.refusals import Refusal
from tests.ledger.model.algebra import signature
from tests.ledger.model.ids import agent_id, bond_id, keyless_account
from tests.ledger.model.records import Bond
from tests.ledger.model.spending import (
    acting_agent,
    check_charter,
    check_evidence,
    check_unexpired,
    spend,
)
from tests.ledger.model.world import Agent, Call, World, require

DEPTH_MAX = 8


def register(world: World, call: Call, operation: Register) -> None:
    backer = world.accounts[call.sender]
    require(backer.agent is None, Refusal.OWN_BALANCE_RESTRICTED)
    check_account_is_free(world, call, operation.account, call.sender)
    require(operation.caveats.expires_at > world.now, Refusal.EXPIRY_NOT_AHEAD)
    require(call.dual or not operation.bond, Refusal.BOND_NEEDS_DUAL_KEYS)
    require(operation.funding + operation.bond <= backer.balance, Refusal.INSUFFICIENT_BALANCE)

    backer.balance -= operation.funding + operation.bond
    identifier = agent_id(call.digest, 0)
    label = f"charter:{identifier.hex()}"
    atom = bond_id(call.sender, label, AtomClass.ECONOMIC)
    world.bonds[atom] = Bond(call.sender, label, amount=operation.bond)
    terms = Child(operation.funding, operation.caveats, operation.account, card=operation.card)
    create(world, call, identifier, terms, parent=None, atom=atom)


def spawn(world: World, call: Call, operation: Spawn) -> None:
    parent = acting_agent(world, call, operation.agent)
    require(parent.caveats.may_delegate, Refusal.MAY_NOT_DELEGATE)
    require(not any(each.no_spawn for each in parent.narrowings), Refusal.MAY_NOT_DELEGATE)
    for limits in (parent.caveats, *parent.narrowings):
        check_unexpired(world, limits)
    require(parent.depth < DEPTH_MAX, Refusal.TOO_DEEP)

    # All or none: every child is tried against copies before any is made.
    trial, balance, taken = copy(parent), world.accounts[call.sender].balance, set()
    for child in operation.children:
        check_no_wider(child.caveats, parent.caveats)
        require(child.caveats.expires_at > world.now, Refusal.EXPIRY_NOT_AHEAD)
        carve(trial, child, world.now)
        if child.account:
            check_account_is_free(world, call, child.account, parent.backer)
            require(child.account not in taken, Refusal.ALREADY_CHARTERED)
            taken.add(child.account)
            # The parent may be the backer that the child's earlier balance goes home to.
            if former_backer(world, child.account, parent.backer) == call.sender:
                balance += world.accounts[child.account].balance
        require(child.fee_money <= balance, Refusal.INSUFFICIENT_BALANCE)
        balance -= child.fee_money

    for position, child in enumerate(operation.children):
        carve(parent, child, world.now)
        agent = create(world, call, agent_id(call.digest, position), child, parent, parent.atom)
        world.move(call.sender, agent.account, child.fee_money)


def pay(world: World, call: Call, payment: Pay) -> bytes | None:
    """Returns the id of the receipt claim, if the charter issues receipts."""
    agent = acting_agent(world, call, payment.agent)
    check_charter(world, agent, payment.payee, payment.amount)
    check_evidence(world, agent, payment.payee, payment.amount, payment.evidence)
    spend(world, agent, payment.amount)
    world.give(payment.payee, payment.amount)
    return receipt(call, agent, payment).id if agent.caveats.receipts else None


def set_card(world: World, call: Call, operation: SetCard) -> None:
    acting_agent(world, call, operation.agent).card = operation.card


def check_account_is_free(world: World, call: Call, account: bytes, backer: bytes) -> None:
    require(account in call.consenting, Refusal.CONSENT_REQUIRED)
    require(account != backer, Refusal.BACKS_ITSELF)
    former = world.accounts[account].agent
    require(not (former and former.live(world.now)), Refusal.ALREADY_CHARTERED)


def check_no_wider(child: Caveats, parent: Caveats) -> None:
    if parent.payees is not None:
        require(child.payees is not None, Refusal.WIDER_PAYEES)
        require(set(child.payees) <= set(parent.payees), Refusal.WIDER_PAYEES)
    require(child.max_per_payment <= parent.max_per_payment, Refusal.WIDER_PAYMENT_LIMIT)
    require(child.expires_at <= parent.expires_at, Refusal.WIDER_EXPIRY)
    require(child.receipts or not parent.receipts, Refusal.RECEIPTS_REQUIRED)
    if parent.evidence_policy:
        require(child.evidence_policy == parent.evidence_policy, Refusal.WIDER_EVIDENCE)
        require(child.evidence_above <= parent.evidence_above, Refusal.WIDER_EVIDENCE)


def carve(parent: Agent, child: Child, now: int) -> None:
    parent.refill(now)
    require(child.budget <= parent.remaining, Refusal.BUDGET_EXCEEDED)
    require(child.caveats.burst <= parent.burst, Refusal.BURST_EXHAUSTED)
    require(child.caveats.rate <= parent.rate, Refusal.RATE_EXHAUSTED)
    require(child.caveats.burst <= parent.tokens, Refusal.BUCKET_TOO_LOW)
    parent.remaining -= child.budget
    parent.burst -= child.caveats.burst
    parent.rate -= child.caveats.rate
    parent.tokens -= child.caveats.burst


def former_backer(world: World, account: bytes, backer: bytes) -> bytes | None:
    """Whom an account would leave by becoming an agent of `backer`."""
    former = world.accounts[account].agent
    return former.backer if former and former.backer != backer else None


def create(
    world: World, call: Call, identifier: bytes, terms: Child, parent: Agent | None, atom: bytes
) -> Agent:
    agent = Agent(
        id=identifier,
        account=terms.account or keyless_account(identifier),
        principal=call.sender,
        backer=parent.backer if parent else call.sender,
        parent=parent,
        atom=atom,
        caveats=terms.caveats,
        funding=terms.budget,
        card=terms.card,
        keyless=terms.account is None,
        remaining=terms.budget,
        tokens=terms.caveats.burst,
        burst=terms.caveats.burst,
        rate=terms.caveats.rate,
        refilled_at=world.now,
    )
    account = world.accounts[agent.account]
    if left := former_backer(world, agent.account, agent.backer):
        world.move(agent.account, left, account.balance)
    if agent.keyless:
        account.signer = next(each.account for each in agent.lineage if not each.keyless)
    account.agent = world.agents[identifier] = agent
    return agent


def receipt(call: Call, agent: Agent, payment: Pay) -> Claim:
    return Claim(
        issuer=call.sender,
        schema="receipt.agent.payment/v1",
        subject=payment.payee.hex(),
        payload=call.digest + payment.encode(),
        formula=And((signature(call.dual), Atom(agent.atom))),
        valid_for=1_000_000,
    )
