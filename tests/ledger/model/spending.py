"""The checks on whatever leaves a budget."""

from math import inf

from sion.ledger.assurance.policies import Policy
from sion.ledger.operations import Caveats
from sion.ledger.refusals import Refusal
from tests.ledger.model.algebra import Appraisal
from tests.ledger.model.world import Agent, Call, Narrowing, World, require


def acting_agent(world: World, call: Call, identifier: bytes) -> Agent:
    agent = world.agent(identifier)
    require(agent.account == call.sender, Refusal.NOT_THE_AGENT)
    require(not agent.revoked, Refusal.CHARTER_REVOKED)
    require(not agent.suspended, Refusal.CHARTER_SUSPENDED)
    return agent


def check_unexpired(world: World, limits: Caveats | Narrowing) -> None:
    require(limits.expires_at is None or world.now <= limits.expires_at, Refusal.CHARTER_EXPIRED)


def check_charter(world: World, agent: Agent, payee: bytes | None, amount: int) -> None:
    require(amount <= agent.remaining, Refusal.BUDGET_EXCEEDED)
    for limits in (agent.caveats, *agent.narrowings):
        check_unexpired(world, limits)
        require(limits.payees is None or payee in limits.payees, Refusal.PAYEE_NOT_ALLOWED)
        most = limits.max_per_payment
        require(most is None or amount <= most, Refusal.ABOVE_PAYMENT_LIMIT)
    require(amount <= agent.tokens_at(world.now), Refusal.BUCKET_TOO_LOW)


def evidence_policy(agent: Agent | None, amount: int) -> Policy | None:
    """None if the amount needs no evidence."""
    threshold = agent and agent.caveats.evidence_above
    return agent.caveats.evidence_policy if threshold is not None and amount > threshold else None


def check_evidence(
    world: World, agent: Agent | None, payee: bytes | None, amount: int, evidence: bytes | None
) -> None:
    if policy := evidence_policy(agent, amount):
        issued = world.claims.get(evidence)
        require(issued, Refusal.EVIDENCE_REQUIRED)
        require(issued.active(world.now), Refusal.EVIDENCE_INACTIVE)
        require(payee and payee.hex() in issued.claim.subject.lower(), Refusal.EVIDENCE_OFF_SUBJECT)
        require(issued.claim.adjudicator in policy.adjudicators, Refusal.EVIDENCE_UNJUDGED)
        appraisal = Appraisal(world, issued, policy)
        require(appraisal.cost(appraisal.unfolded)[0] < inf, Refusal.EVIDENCE_UNBONDED)
        require(appraisal.effective() >= appraisal.required(amount), Refusal.EVIDENCE_TOO_WEAK)


def spend(world: World, agent: Agent, amount: int) -> None:
    agent.refill(world.now)
    agent.tokens -= amount
    agent.remaining -= amount


def check_escrow(
    world: World, call: Call, identifier: bytes | None, payee: bytes | None, amount: int
) -> Agent | None:
    """Returns the agent whose budget pays, if it is one."""
    if identifier is None:
        require(world.accounts[call.sender].agent is None, Refusal.OWN_BALANCE_RESTRICTED)
        return None
    agent = acting_agent(world, call, identifier)
    check_charter(world, agent, payee, amount)
    return agent


def draw_escrow(world: World, call: Call, agent: Agent | None, amount: int) -> bytes:
    """Returns who gets any refund."""
    if agent is None:
        world.take(call.sender, amount)
        return call.sender
    spend(world, agent, amount)
    return agent.backer
