"""What those above an agent can do to it: stop it, tighten it, and take back what it left."""

from msgspec.structs import replace

from sion.ledger.events import Event, Narrowed, Reclaimed, Resumed, Revoked, Suspended
from sion.ledger.objects import Kind, Narrowing
from sion.ledger.operations import Narrow, Reclaim, Resume, Revoke, Suspend
from sion.ledger.refusals import Refusal, Refused
from sion.ledger.rules.accounts import move
from sion.ledger.rules.context import Context, refuse_if_revoked
from sion.ledger.view import Agent


def suspend(context: Context, operation: Suspend) -> list[Event]:
    agent = context.existing_agent(operation.agent)
    if not _oversees(context.sender, agent):
        raise Refused(Refusal.NOT_AN_OVERSEER, agent.id)
    refuse_if_revoked(agent)
    # The highest suspender stays on record, so that a lower one cannot undo its suspension.
    ancestors = [ancestor.charter.account for ancestor in agent.lineage()][1:]
    highest_first = [agent.charter.backer, *reversed(ancestors)]
    suspenders = (context.sender, agent.allotment.suspended_by)
    highest = next(account for account in highest_first if account in suspenders)
    context.put(agent.id, replace(agent.allotment, suspended_by=highest))
    return [Suspended(agent.id, agent.charter.account, context.sender)]


def resume(context: Context, operation: Resume) -> list[Event]:
    agent = context.existing_agent(operation.agent)
    refuse_if_revoked(agent)
    suspender = agent.allotment.suspended_by
    if suspender is None:
        raise Refused(Refusal.NOT_SUSPENDED, agent.id)
    entitled = context.sender in (agent.charter.backer, suspender)
    if not (entitled and _oversees(context.sender, agent)):
        raise Refused(Refusal.NOT_THE_SUSPENDER, suspender)
    context.put(agent.id, replace(agent.allotment, suspended_by=None))
    return [Resumed(agent.id, agent.charter.account, context.sender)]


def revoke(context: Context, operation: Revoke) -> list[Event]:
    agent = _own_or_overseen(context, operation.agent)
    context.put(agent.id, replace(agent.allotment, revoked_at=context.now))
    return [Revoked(agent.id, agent.charter.account, context.sender)]


def narrow(context: Context, operation: Narrow) -> list[Event]:
    agent = _own_or_overseen(context, operation.agent)
    old = agent.narrowing or Narrowing()
    base = Narrowing() if operation.lift else old
    new = Narrowing(
        base.payees if operation.payees is None else operation.payees,
        base.max_per_payment if operation.max_per_payment is None else operation.max_per_payment,
        base.expires_at if operation.expires_at is None else operation.expires_at,
        base.no_spawn or operation.no_spawn,
    )
    if context.sender != agent.charter.backer and (operation.lift or _loosens(old, new)):
        raise Refused(Refusal.ONLY_BACKER_LOOSENS, agent.charter.backer)
    narrowed = new != Narrowing()
    context.put_bytes(Kind.NARROWING, agent.id, new.encode() if narrowed else b"")
    context.put(agent.id, replace(agent.allotment, narrowed=narrowed))
    return [Narrowed(agent.id, agent.charter.account, context.sender, lifted=not narrowed)]


def reclaim(context: Context, operation: Reclaim) -> list[Event]:
    agent = context.existing_agent(operation.agent)
    charter = agent.charter
    if context.sender not in (charter.principal, charter.backer):
        raise Refused(Refusal.NOT_PRINCIPAL_OR_BACKER, agent.id)
    if not agent.is_over(context.now):
        raise Refused(Refusal.STILL_LIVE, agent.id, charter.caveats.expires_at)
    account = context.account(charter.account)
    if agent.allotment.reclaimed and not (account.signer and account.balance):
        raise Refused(Refusal.ALREADY_RECLAIMED, agent.id)

    left = context.refilled(agent)
    context.put(agent.id, replace(left, remaining=0, tokens=0, burst=0, rate=0, reclaimed=True))
    heir = agent.parent
    if heir and heir.has_standing and not heir.is_over(context.now):
        held = context.refilled(heir)
        grown = replace(
            held,
            remaining=held.remaining + left.remaining,
            tokens=held.tokens + left.tokens,
            burst=held.burst + left.burst,
            rate=held.rate + left.rate,
        )
        context.put(heir.id, grown)
        to, parent = heir.charter.account, heir.id
    else:
        context.credit(charter.backer, left.remaining)
        to, parent = charter.backer, None
    events: list[Event] = [
        Reclaimed(agent.id, charter.account, context.sender, left.remaining, to, parent)
    ]
    if account.signer:
        heir_account = _fee_money_heir(context, account.signer, charter.backer)
        events += move(context, charter.account, heir_account, account.balance)
    return events


def _fee_money_heir(context: Context, signer: bytes, backer: bytes) -> bytes:
    """The signer, unless it has since become another backer's agent."""
    agent = context.account(signer).agent
    stayed = agent is not None and context.existing_agent(agent).charter.backer == backer
    return signer if stayed else backer


def _oversees(account: bytes, agent: Agent) -> bool:
    ancestors = agent.parent.lineage() if agent.parent else ()
    return account == agent.charter.backer or any(
        ancestor.charter.account == account and ancestor.has_standing for ancestor in ancestors
    )


def _own_or_overseen(context: Context, identifier: bytes) -> Agent:
    agent = context.existing_agent(identifier)
    if context.sender != agent.charter.account and not _oversees(context.sender, agent):
        raise Refused(Refusal.NOT_AN_OVERSEER, agent.id)
    refuse_if_revoked(agent)
    return agent


def _loosens(old: Narrowing, new: Narrowing) -> bool:
    limits = [(old.max_per_payment, new.max_per_payment), (old.expires_at, new.expires_at)]
    if any(before is not None and (after is None or after > before) for before, after in limits):
        return True
    return old.payees is not None and (new.payees is None or not set(new.payees) <= set(old.payees))
