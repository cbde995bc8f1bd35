"""What those above an agent may do to it."""

from copy import copy

from sion.ledger.operations import Narrow, Reclaim, Resume, Revoke, Suspend
from sion.ledger.refusals import Refusal
from tests.ledger.model.world import Agent, Call, Narrowing, World, require


def overseers(agent: Agent) -> list[bytes]:
    return [agent.backer, *(each.account for each in agent.lineage[1:] if each.has_standing)]


def rank(agent: Agent, account: bytes) -> int:
    """Zero is the backer's, then come the ancestors from the root down."""
    return [agent.backer, *(each.account for each in reversed(agent.lineage))].index(account)


def suspend(world: World, call: Call, operation: Suspend) -> None:
    agent = world.agent(operation.agent)
    require(call.sender in overseers(agent), Refusal.NOT_AN_OVERSEER)
    require(agent.revoked_at is None, Refusal.CHARTER_REVOKED)
    if not agent.suspended_by or rank(agent, call.sender) < rank(agent, agent.suspended_by):
        agent.suspended_by = call.sender


def resume(world: World, call: Call, operation: Resume) -> None:
    agent = world.agent(operation.agent)
    require(agent.revoked_at is None, Refusal.CHARTER_REVOKED)
    require(agent.suspended_by, Refusal.NOT_SUSPENDED)
    is_suspender = call.sender == agent.suspended_by and call.sender in overseers(agent)
    require(is_suspender or call.sender == agent.backer, Refusal.NOT_THE_SUSPENDER)
    agent.suspended_by = None


def revoke(world: World, call: Call, operation: Revoke) -> None:
    own_or_overseen(world, call, operation.agent).revoked_at = world.now


def narrow(world: World, call: Call, operation: Narrow) -> None:
    agent = own_or_overseen(world, call, operation.agent)
    old = agent.narrowing or Narrowing()
    new = Narrowing() if operation.lift else copy(old)
    if operation.payees is not None:
        new.payees = frozenset(operation.payees)
    if operation.max_per_payment is not None:
        new.max_per_payment = operation.max_per_payment
    if operation.expires_at is not None:
        new.expires_at = operation.expires_at
    new.no_spawn |= operation.no_spawn

    if call.sender != agent.backer:
        require(not operation.lift, Refusal.ONLY_BACKER_LOOSENS)
        for after, before in (
            (new.payees, old.payees),
            (new.max_per_payment, old.max_per_payment),
            (new.expires_at, old.expires_at),
        ):
            require(before is None or after <= before, Refusal.ONLY_BACKER_LOOSENS)
    agent.narrowing = None if new == Narrowing() else new


def reclaim(world: World, call: Call, operation: Reclaim) -> None:
    agent = world.agent(operation.agent)
    require(call.sender in (agent.principal, agent.backer), Refusal.NOT_PRINCIPAL_OR_BACKER)
    require(not agent.live(world.now), Refusal.STILL_LIVE)
    account = world.accounts[agent.account]
    fee_money = account.balance if agent.keyless else 0
    require(fee_money or not agent.reclaimed, Refusal.ALREADY_RECLAIMED)

    agent.refill(world.now)
    parent = agent.parent
    if parent and parent.has_standing and not parent.expired(world.now):
        parent.refill(world.now)
        parent.remaining += agent.remaining
        parent.burst += agent.burst
        parent.rate += agent.rate
        parent.tokens += agent.tokens
    else:
        world.accounts[agent.backer].balance += agent.remaining
    agent.remaining = agent.burst = agent.rate = agent.tokens = 0
    agent.reclaimed = True

    if agent.keyless:
        # A signer that has gone over to another backer must not take this one's money along.
        loyal = world.accounts[account.signer].agent.backer == agent.backer
        world.move(agent.account, account.signer if loyal else agent.backer, fee_money)


def own_or_overseen(world: World, call: Call, identifier: bytes) -> Agent:
    agent = world.agent(identifier)
    require(call.sender in (agent.account, *overseers(agent)), Refusal.NOT_AN_OVERSEER)
    require(agent.revoked_at is None, Refusal.CHARTER_REVOKED)
    return agent
