"""How large a share of its parent's limits a subagent gets by default."""

from collections.abc import Sequence

from sion.ledger.operations import Caveats
from sion.ledger.view import Agent


def size_children(
    parent: Agent, now: int, budgets: Sequence[int], *, may_delegate: bool = False
) -> list[Caveats]:
    """Caveats for children with these budgets, which the parent's bucket can cover together.

    Each may spend its whole budget at once if the parent's tokens allow that for all of them,
    and refills at the share of the parent's rate that its budget is of the parent's.
    """
    allotment, caveats = parent.allotment, parent.charter.caveats
    tokens, total = allotment.tokens_at(now), sum(budgets)
    return [
        Caveats(
            max_per_payment=min(caveats.max_per_payment, budget),
            burst=budget if total <= tokens else tokens * budget // total,
            rate=allotment.rate * budget // max(allotment.remaining, total, 1),
            expires_at=caveats.expires_at,
            payees=caveats.payees,
            receipts=caveats.receipts,
            may_delegate=may_delegate,
            evidence_above=caveats.evidence_above,
            evidence_policy=caveats.evidence_policy,
        )
        for budget in budgets
    ]
