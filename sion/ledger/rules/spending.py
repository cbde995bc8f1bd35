"""The parts of a payment's checks that need claims, and escrows, which pass the same checks."""

from msgspec.structs import replace

from sion.ledger.assurance.backing import load_backing
from sion.ledger.assurance.costs import INFINITE
from sion.ledger.assurance.decisions import decide
from sion.ledger.operations import Caveats
from sion.ledger.refusals import Refusal, Refused
from sion.ledger.rules.context import Context
from sion.ledger.view import View


def draw_escrow(context: Context, agent: bytes | None, payee: bytes | None, amount: int) -> bytes:
    """Takes money from the sender or from its agent's budget. Returns who gets any refund.

    It must come before the rule's other writes, which the native checks would not see.
    Evidence is left to the caller.
    """
    if agent is None:
        context.refuse_agents()
        context.debit(context.sender, amount)
        return context.sender
    code, detail = context.check_spending(agent, context.sender, payee, amount)
    if code:
        raise Refused.of(code, detail)
    spender = context.existing_agent(agent)
    held = context.refilled(spender)
    left = replace(held, remaining=held.remaining - amount, tokens=held.tokens - amount)
    context.put(agent, left)
    # A refund to the budget would let the same money pass the bucket twice.
    return spender.charter.backer


def demanding_evidence(view: View, agent: bytes | None, amount: int) -> Caveats | None:
    """The agent's caveats, if this amount is above their threshold."""
    spender = view.agent(agent) if agent else None
    caveats = spender.charter.caveats if spender else None
    return caveats if caveats and caveats.policy_for(amount) else None


def check_evidence(
    view: View,
    agent: bytes | None,
    payee: bytes | None,
    amount: int,
    evidence: bytes | None,
    now: int,
) -> None:
    caveats = demanding_evidence(view, agent, amount)
    if caveats is None or (policy := caveats.evidence_policy) is None:
        return
    info = view.claim(evidence, now) if evidence else None
    if info is None:
        raise Refused(Refusal.EVIDENCE_REQUIRED, caveats.evidence_above or 0)
    backing = load_backing(view, info.id, now)
    if backing is None or info.status != "Active":
        raise Refused(Refusal.EVIDENCE_INACTIVE, info.id)
    if payee is None or payee.hex() not in info.claim.subject.lower():
        raise Refused(Refusal.EVIDENCE_OFF_SUBJECT, info.id)
    if info.claim.adjudicator not in (policy.adjudicators or ()):
        raise Refused(Refusal.EVIDENCE_UNJUDGED, info.id)
    decision = decide(backing, amount, policy, reliance=False)
    # Anyone can sign anything, so a claim that costs no bond to forge shows nothing.
    if decision.coc.low == INFINITE:
        raise Refused(Refusal.EVIDENCE_UNBONDED, info.id)
    if not decision.accept:
        raise Refused(Refusal.EVIDENCE_TOO_WEAK, decision.required, int(decision.effective))
