"""Where the decision rule counts a cost that a liar would never pay."""

from sion.ledger.assurance.backing import Backing
from sion.ledger.assurance.capacity import capacities
from sion.ledger.assurance.costs import INFINITE
from sion.ledger.assurance.formulas import atoms_in
from sion.ledger.assurance.policies import Policy
from sion.ledger.fields import short


def cautions(backing: Backing, policy: Policy) -> list[str]:
    if capacities(backing, policy)[backing.id] == INFINITE:
        return ["it holds without any bond, so a lie costs its issuer nothing and repays nobody"]
    bonds = {identifier for identifier, atom in backing.atoms.items() if atom and atom.bond}
    found = []
    for identifier, claim in backing.claims.items():
        if bonds.isdisjoint(atoms_in(claim.formula)):
            continue
        name = f"claim {short(identifier)}"
        if claim.adjudicator is None:
            found.append(f"{name} names no adjudicator, so nobody can challenge its bonds")
        elif policy.adjudicators is not None and claim.adjudicator not in policy.adjudicators:
            found.append(f"{name} names an adjudicator that is not one of yours")
    return found
