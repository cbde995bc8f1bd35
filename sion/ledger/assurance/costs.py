"""The cost of corruption: the least that an attacker loses by making a claim false."""

import math
from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

from sion.ledger.assurance.backing import Backing
from sion.ledger.assurance.formulas import And, Atom, Formula, Or, Reference, nodes
from sion.ledger.assurance.policies import Policy

INFINITE = math.inf
SEARCH_STEPS_MAX = 1 << 18

Price = int | float
"""Whole micro-USD, or `INFINITE`, which is the only float."""


class Cost(NamedTuple):
    """Bounds, since the true cost is NP-hard once alternatives share an atom."""

    low: Price
    high: Price
    exact: bool


def price_of(backing: Backing, policy: Policy, atom: bytes) -> Price:
    assumption = backing.atoms[atom]
    if assumption is None or assumption.broken or atom in policy.assumed_broken:
        return 0
    trusted = atom in policy.trusted or assumption.atom_class in policy.trusted_classes
    return INFINITE if trusted and atom not in policy.distrusted else assumption.cost


def cost_of(backing: Backing, policy: Policy) -> Cost:
    # With each cost goes a bit for every atom of finite positive cost beneath it.
    known: dict[bytes, tuple[Cost, int]] = {}
    for position, atom in enumerate(backing.atoms):
        price = price_of(backing, policy, atom)
        known[atom] = Cost(price, price, True), (0 < price < INFINITE) << position

    def evaluate(formula: Formula) -> tuple[Cost, int]:
        if not isinstance(formula, And | Or):
            price = INFINITE if formula is True else 0
            constant = Cost(price, price, True), 0
            return constant if isinstance(formula, bool) else known.get(formula.id, constant)
        parts = [evaluate(part) for part in formula.parts]
        lows, highs, exacts = zip(*(cost for cost, _ in parts), strict=True)
        beneath = shared = 0
        for _, atoms in parts:
            shared |= beneath & atoms
            beneath |= atoms
        if isinstance(formula, And):
            return Cost(min(lows), min(highs), all(exacts)), beneath
        if not shared:
            return Cost(sum(lows), sum(highs), all(exacts)), beneath
        return Cost(max(lows), sum(highs), all(exacts) and max(lows) == sum(highs)), beneath

    for identifier, claim in backing.claims.items():
        known[identifier] = evaluate(claim.formula)
    return known[backing.id][0]


def true_minimum(backing: Backing, policy: Policy) -> Price | None:
    """Tries every choice of the repeated atoms to break. None if there are too many choices."""
    prices = {atom: price_of(backing, policy, atom) for atom in backing.atoms}
    repeated = [
        atom
        for atom, price in prices.items()
        if backing.occurrences[atom] > 1 and 0 < price < INFINITE
    ]
    size = sum(1 for claim in backing.claims.values() for _ in nodes(claim.formula))
    if size << len(repeated) > SEARCH_STEPS_MAX:
        return None
    least: Price = INFINITE
    for choice in product((0, INFINITE), repeat=len(repeated)):
        known = prices | dict(zip(repeated, choice, strict=True))
        for identifier, claim in backing.claims.items():
            known[identifier] = weakest(claim.formula, known)
        paid = sum(prices[atom] for atom in repeated if known[atom] == 0)
        least = min(least, paid + known[backing.id])
    return least


def weakest(formula: Formula, known: Mapping[bytes, Price]) -> Price:
    """A conjunction is worth its least part and a disjunction their sum. The unknown is worth 0."""
    if isinstance(formula, Atom | Reference):
        return known.get(formula.id, 0)
    if isinstance(formula, bool):
        return INFINITE if formula else 0
    parts = [weakest(part, known) for part in formula.parts]
    return min(parts) if isinstance(formula, And) else sum(parts)
