"""Seeded random claims, judged by trying every set of atoms that an attacker could break."""

from functools import cache
from itertools import combinations
from math import inf
from random import Random

import pytest

from sion.crypto.keys import KeyPolicy
from sion.ledger.assurance.backing import Backing, load_backing
from sion.ledger.assurance.capacity import allocate, capacities
from sion.ledger.assurance.costs import cost_of, true_minimum
from sion.ledger.assurance.formulas import (
    MODULE_LATTICE,
    And,
    Atom,
    Or,
    Reference,
    all_of,
    any_of,
    decode_formula,
    encode_formula,
)
from sion.ledger.assurance.policies import Policy
from sion.ledger.bonds import GENESIS_PREMISES, Bond
from sion.ledger.claims import ClaimState
from sion.ledger.view import View
from tests.ledger.market import NOWHERE, TEE
from tests.ledger.model.algebra import holds

NOW = 10
TOP = bytes(32)
CASES = 600


def random_formula(random, leaves, depth):
    if depth == 0 or random.random() < 0.2:
        return random.choice(leaves)
    parts = (random_formula(random, leaves, depth - 1) for _ in range(random.randint(1, 3)))
    return random.choice((And, Or, Or))(tuple(parts))


class Case:
    """Five bonds, some partly reserved or broken, under up to four claims, some expired."""

    def __init__(self, seed: int) -> None:
        self.random = random = Random(seed)
        self.bonds = {each.id: each for each in map(self.bond, "abcde")}
        trusted, assumed = (self.some_bonds() for _ in range(2))
        self.policy = Policy(trusted=trusted, assumed_broken=assumed)
        self.prices = {MODULE_LATTICE.id: inf, TEE.id: GENESIS_PREMISES[4].attack_cost}
        for atom, bond in self.bonds.items():
            void = bond.broken or atom in assumed
            self.prices[atom] = 0 if void else inf if atom in trusted else bond.amount

        leaves = [*map(Atom, self.bonds)] * 4 + [MODULE_LATTICE, TEE, True, False]
        self.claims = {}
        for serial, height in enumerate(reversed(range(random.randint(1, 4)))):
            identifier = bytes([height]) * 32
            formula = encode_formula(random_formula(random, leaves, random.randint(1, 3)))
            until = NOW - (identifier != TOP and random.random() < 0.1)
            terms = serial, formula, 0, None, 1000, 0, until, until
            self.claims[identifier] = ClaimState(NOWHERE, KeyPolicy.DUAL, *terms)
            leaves += [Reference(identifier)] * 6
        self.backing = self.load()
        self.attacks = [
            broken
            for count in range(len(self.prices) + 1)
            for broken in combinations(self.prices, count)
            if not self.survives(broken)
        ]

    def bond(self, label: str) -> Bond:
        amount = self.random.randint(0, self.random.choice((6, 100, 10**17)))
        reserved = self.random.choice((0, 0, self.random.randint(0, amount)))
        broken = self.random.random() < 0.05
        money = {"amount": amount, "slashed": amount * broken, "reserved": reserved}
        return Bond(NOWHERE, label, broken=broken, **money)

    def some_bonds(self) -> tuple[bytes, ...]:
        return tuple(sorted(atom for atom in self.bonds if self.random.random() < 0.05))

    def load(self) -> Backing:
        records = {each.id: each for each in GENESIS_PREMISES} | self.bonds | self.claims
        stored = {record.kind.key(each): record.encode() for each, record in records.items()}
        return load_backing(View(lambda key: stored.get(key, b"")), TOP, NOW)

    def survives(self, broken: tuple[bytes, ...]) -> bool:
        standing = {atom: atom not in broken for atom in self.prices}
        for identifier, claim in self.claims.items():
            standing[identifier] = claim.valid_until >= NOW and holds(claim.formula, standing.get)
        return standing[TOP]

    def price(self, attack: tuple[bytes, ...]) -> float:
        return sum(self.prices[atom] for atom in attack)


@cache
def cases() -> list[Case]:
    return list(map(Case, range(CASES)))


def test_the_bounds_enclose_the_cheapest_attack_and_exact_means_equal():
    kinds = set()
    for seed, case in enumerate(cases()):
        cheapest = min(map(case.price, case.attacks), default=inf)
        low, high, exact = cost_of(case.backing, case.policy)
        assert low <= cheapest <= high, seed
        assert low == high or not exact, seed
        assert true_minimum(case.backing, case.policy) == cheapest, seed
        kinds.add((exact, low < cheapest, cheapest < high))
    assert len(kinds) == 5


@pytest.mark.parametrize("permille", [1000, 999, 370, 0])
def test_holds_fit_their_bonds_and_every_attack_forfeits_the_reserved_amount(permille):
    attacked = 0
    for seed, case in enumerate(cases()):
        capacity = capacities(case.backing, case.policy)[TOP]
        if capacity == 0:
            continue
        amount = max(1, min(capacity, 10**18) * permille // 1000)
        holds = allocate(case.backing, case.policy, amount).holds
        assert all(0 < held <= case.bonds[atom].free for atom, held in holds.items()), seed
        assert all(0 < case.prices[atom] < inf for atom in holds), seed
        for attack in (each for each in case.attacks if case.price(each) < inf):
            assert sum(holds.get(atom, 0) for atom in attack) >= amount, seed
            attacked += 1
    assert attacked > 10 * CASES


def test_building_and_encoding_keep_a_formulas_meaning():
    def built(formula):
        if not isinstance(formula, And | Or):
            return formula
        return (all_of if isinstance(formula, And) else any_of)(*map(built, formula.parts))

    random, atoms = Random(1), [bytes([number]) * 32 for number in range(4)]
    for _ in range(200):
        formula = random_formula(random, [*map(Atom, atoms * 3), True, False], 4)
        tidy = built(formula)
        assert decode_formula(encode_formula(formula)) == formula
        assert built(tidy) == tidy
        for intact in (each for count in range(5) for each in combinations(atoms, count)):
            assert holds(tidy, intact.__contains__) == holds(formula, intact.__contains__)
