from math import inf

from sion.ledger.assurance.backing import load_backing
from sion.ledger.assurance.costs import true_minimum
from sion.ledger.assurance.formulas import (
    MODULE_LATTICE,
    SHA2_256,
    AtomClass,
    Or,
    all_of,
    any_of,
)
from sion.ledger.assurance.policies import Policy
from sion.ledger.money import USD
from tests.ledger.market import SIG, STANDARD, TEE


def costs(market, claim, policy=STANDARD):
    """Low, high and true, in USD, and whether it is exact."""
    low, high, exact = market.decide(claim, 1, policy).coc
    true = true_minimum(load_backing(market.view, claim.id, market.now), policy)
    return low / USD, high / USD, true / USD, exact


def test_the_costs_of_formulas_over_bonds_of_10_20_and_30(market):
    a, b, c = market.bonds(10, 20, 30)
    for formula, expected in (
        (all_of(SIG, a), (10, 10, 10, True)),
        (any_of(a, b, c), (60, 60, 60, True)),
        (any_of(all_of(SIG, a), all_of(SIG, b)), (30, 30, 30, True)),
        (any_of(all_of(a, b), all_of(a, c)), (10, 20, 10, False)),
        (any_of(all_of(a, b), all_of(a, c), all_of(b, c)), (20, 40, 30, False)),
        (all_of(a, any_of(all_of(b, c), all_of(c, b))), (10, 10, 10, False)),
        (Or((all_of(a, b), Or((False, all_of(SIG, TEE))))), (1010, 1010, 1010, True)),
        (True, (inf, inf, inf, True)),
        (SIG, (inf, inf, inf, True)),
    ):
        assert costs(market, market.issue(formula)) == expected, formula


def test_an_atom_is_shared_through_references_and_an_expired_one_costs_nothing(market):
    a, b = market.bonds(10, 20)
    claim = market.issue(any_of(a, market.issue(any_of(a, b), valid_for=5)))
    market.now = 5
    assert costs(market, claim) == (30, 40, 30, False)
    market.now = 6
    assert costs(market, claim) == (10, 10, 10, True)


def test_the_first_match_prices_an_atom(market):
    claim, bond = market.backed(50)
    one, classes = (bond.id,), (AtomClass.CRYPTOGRAPHIC, AtomClass.ECONOMIC)
    for policy, cost in (
        (Policy(trusted=one), inf),
        (Policy(trusted_classes=classes), inf),
        (Policy(trusted=one, distrusted=one), 50),
        (Policy(trusted_classes=classes, distrusted=one), 50),
        (Policy(trusted=one, assumed_broken=one), 0),
        (Policy.standard(assumed_broken=[MODULE_LATTICE.id]), 50),
        (Policy.standard(distrusted=[MODULE_LATTICE.id, SHA2_256.id]), 0),
    ):
        assert costs(market, claim, policy)[0] == cost, policy
    market.accept(claim, 25)
    assert costs(market, claim)[0] == 50
    market.uphold(claim, bond)
    assert costs(market, claim, Policy(trusted=one))[0] == 0
