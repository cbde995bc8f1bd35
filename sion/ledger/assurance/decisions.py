"""The decision rule: rely on a claim only if corrupting it costs κ times what is at stake."""

from dataclasses import dataclass

from sion.ledger.assurance.backing import Backing
from sion.ledger.assurance.capacity import capacities
from sion.ledger.assurance.costs import INFINITE, Cost, Price, cost_of, price_of
from sion.ledger.assurance.policies import Policy
from sion.ledger.refusals import Refusal, Refused


@dataclass(frozen=True)
class Decision:
    """Amounts are micro-USD, or `math.inf`."""

    coc: Cost
    """The cost of corruption. The decision uses its lower bound."""
    detection_adjusted: Price
    adjudicator_cap: Price
    effective: Price
    required: int
    reservable: Price
    refusals: tuple[Refused, ...]

    @property
    def accept(self) -> bool:
        return not self.refusals

    @property
    def reasons(self) -> list[str]:
        """Every condition that failed: the claim's state, its cost, its free backing."""
        return list(map(str, self.refusals))


def decide(backing: Backing, value: int, policy: Policy, *, reliance: bool = True) -> Decision:
    """With `reliance`, the backing must also be free to reserve."""
    claim, cost = backing.claim, cost_of(backing, policy)
    if cost.low == INFINITE:
        detected = INFINITE if claim.detection_permille else 0
    else:
        detected = cost.low * claim.detection_permille // 1000
    if policy.adjudicators is not None and claim.adjudicator not in policy.adjudicators:
        cap: Price = 0
    else:
        cap = price_of(backing, policy, claim.adjudicator) if claim.adjudicator else INFINITE
    effective, required = min(detected, cap), policy.required(value)
    reservable = capacities(backing, policy)[backing.id]

    refusals = []
    if inactive := claim.inactivity(backing.id, backing.now):
        refusals.append(inactive)
    if effective < required:
        refusals.append(Refused(Refusal.COST_TOO_LOW, int(effective), required))
    if reliance and reservable < required:
        refusals.append(Refused(Refusal.BACKING_TOO_LOW, int(reservable), required))
    return Decision(cost, detected, cap, effective, required, reservable, tuple(refusals))
