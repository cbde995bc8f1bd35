"""How agents come to be: registered by a backer, or spawned out of a parent's allotment."""

import msgspec
from msgspec.structs import replace

from sion.crypto.keys import KeyPolicy
from sion.ledger.bonds import CHARTER_LABEL, Bond
from sion.ledger.events import CardChanged, Event, Registered, Spawned
from sion.ledger.objects import Allotment, Charter, Kind
from sion.ledger.operations import Caveats, Child, Register, SetCard, Spawn
from sion.ledger.refusals import Refusal, Refused
from sion.ledger.rules.accounts import move
from sion.ledger.rules.context import Context
from sion.ledger.view import DEPTH_MAX, Agent, agent_id, keyless_account


def register(context: Context, operation: Register) -> list[Event]:
    backer = context.sender
    context.refuse_agents()
    events = _take_account(context, operation.account, backer)
    _check_expiry(context, operation.caveats)
    if operation.bond and context.policy is not KeyPolicy.DUAL:
        raise Refused(Refusal.BOND_NEEDS_DUAL_KEYS)
    context.debit(backer, operation.funding + operation.bond)

    agent = agent_id(context.digest)
    bond = Bond(backer, CHARTER_LABEL + agent.hex(), amount=operation.bond)
    context.put(bond.id, bond)
    charter = Charter(
        account=operation.account,
        principal=backer,
        backer=backer,
        parent=None,
        atom=bond.id,
        funding=operation.funding,
        depth=0,
        keyless=False,
        caveats=operation.caveats,
    )
    _create(context, agent, charter, operation.card)
    funds = operation.funding, operation.bond
    return [*events, Registered(agent, operation.account, backer, *funds, bool(operation.card))]


def spawn(context: Context, operation: Spawn) -> list[Event]:
    parent = context.acting_agent(operation.agent)
    if not parent.may_delegate:
        raise Refused(Refusal.MAY_NOT_DELEGATE, parent.id)
    if context.now > parent.expires_at:
        raise Refused(Refusal.CHARTER_EXPIRED, parent.expires_at)
    if parent.charter.depth >= DEPTH_MAX:
        raise Refused(Refusal.TOO_DEEP, DEPTH_MAX)

    allotment = context.refilled(parent)
    events: list[Event] = []
    for position, child in enumerate(operation.children):
        _check_within(parent.charter.caveats, child.caveats)
        _check_expiry(context, child.caveats)
        allotment = _carve(allotment, child)
        events += _create_child(context, parent, child, agent_id(context.digest, position))
    context.put(parent.id, allotment)
    return events


def set_card(context: Context, operation: SetCard) -> list[Event]:
    agent = context.acting_agent(operation.agent)
    context.put_bytes(Kind.CARD, agent.id, operation.card.encode())
    return [CardChanged(agent.id, context.sender, context.sender)]


def _take_account(context: Context, account: bytes, backer: bytes) -> list[Event]:
    """Checks that a keyed account may take a charter under `backer`."""
    if account not in context.consenting:
        raise Refused(Refusal.CONSENT_REQUIRED, account)
    if account == backer:
        raise Refused(Refusal.BACKS_ITSELF, account)
    record = context.account(account)
    if record.agent is None:
        return []
    former = context.existing_agent(record.agent)
    if not former.is_over(context.now):
        raise Refused(Refusal.ALREADY_CHARTERED, account, former.id)
    if former.charter.backer == backer:
        return []
    # Otherwise a thief would revoke the agent, register it anew and take its balance as backer.
    return move(context, account, former.charter.backer, record.balance)


def _check_expiry(context: Context, caveats: Caveats) -> None:
    if caveats.expires_at <= context.now:
        raise Refused(Refusal.EXPIRY_NOT_AHEAD, caveats.expires_at, context.now)


def _check_within(parent: Caveats, child: Caveats) -> None:
    if parent.payees is not None and (
        child.payees is None or not set(child.payees) <= set(parent.payees)
    ):
        raise Refused(Refusal.WIDER_PAYEES, len(parent.payees))
    if child.max_per_payment > parent.max_per_payment:
        raise Refused(Refusal.WIDER_PAYMENT_LIMIT, child.max_per_payment, parent.max_per_payment)
    if child.expires_at > parent.expires_at:
        raise Refused(Refusal.WIDER_EXPIRY, child.expires_at, parent.expires_at)
    if parent.receipts and not child.receipts:
        raise Refused(Refusal.RECEIPTS_REQUIRED)
    if parent.evidence_above is not None and (
        child.evidence_above is None
        or child.evidence_above > parent.evidence_above
        or child.evidence_policy != parent.evidence_policy
    ):
        raise Refused(Refusal.WIDER_EVIDENCE, parent.evidence_above)


def _carve(parent: Allotment, child: Child) -> Allotment:
    """What the parent has left. Because a child's bucket comes out of its parent's, a whole
    tree can spend no faster than its root alone could."""
    burst, rate = child.caveats.burst, child.caveats.rate
    if child.budget > parent.remaining:
        raise Refused(Refusal.BUDGET_EXCEEDED, child.budget, parent.remaining)
    if burst > parent.burst:
        raise Refused(Refusal.BURST_EXHAUSTED, burst, parent.burst)
    if rate > parent.rate:
        raise Refused(Refusal.RATE_EXHAUSTED, rate, parent.rate)
    if burst > parent.tokens:
        raise Refused(Refusal.BUCKET_TOO_LOW, burst, parent.tokens)
    return replace(
        parent,
        remaining=parent.remaining - child.budget,
        tokens=parent.tokens - burst,
        burst=parent.burst - burst,
        rate=parent.rate - rate,
    )


def _create_child(context: Context, parent: Agent, child: Child, agent: bytes) -> list[Event]:
    account = child.account or keyless_account(agent)
    events: list[Event] = []
    if child.account:
        events += _take_account(context, account, parent.charter.backer)
    else:
        signer = context.account(context.sender).signer or context.sender
        context.put(account, replace(context.account(account), signer=signer))
    charter = replace(
        parent.charter,
        account=account,
        principal=context.sender,
        parent=parent.id,
        funding=child.budget,
        depth=parent.charter.depth + 1,
        keyless=child.account is None,
        caveats=child.caveats,
    )
    _create(context, agent, charter, child.card)
    events.append(
        Spawned(agent, account, context.sender, parent.id, child.budget, bool(child.card))
    )
    return events + move(context, context.sender, account, child.fee_money)


def _create(context: Context, agent: bytes, charter: Charter, card: str) -> None:
    burst, rate = charter.caveats.burst, charter.caveats.rate
    context.put_bytes(Kind.CHARTER, agent, charter.encode())
    if policy := charter.caveats.evidence_policy:
        context.put_bytes(Kind.EVIDENCE_POLICY, agent, msgspec.msgpack.encode(policy))
    context.put(agent, Allotment(charter.funding, burst, burst, rate, context.now))
    context.put(charter.account, replace(context.account(charter.account), agent=agent))
    context.put_bytes(Kind.CARD, agent, card.encode())
