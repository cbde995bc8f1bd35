"""Cost, capacity and the decision, over formulas that are unfolded in full."""

from collections import Counter
from collections.abc import Callable
from math import inf

from sion.ledger.assurance.formulas import And, Atom, AtomClass, Formula, Or, Reference
from sion.ledger.assurance.policies import Policy
from tests.ledger.model.ids import atom_id
from tests.ledger.model.records import Issued, divide_up
from tests.ledger.model.world import World

PREMISES = {
    atom_id(atom_class, label): (atom_class, label, attack_cost)
    for atom_class, label, attack_cost in (
        (AtomClass.CRYPTOGRAPHIC, "module-lattice", None),
        (AtomClass.CRYPTOGRAPHIC, "sha2-256", None),
        (AtomClass.CRYPTOGRAPHIC, "blake3", None),
        (AtomClass.SPECIFICATION, "specification", None),
        (AtomClass.HARDWARE, "tee:amd-sev-snp", 1_000_000_000),
        (AtomClass.HARDWARE, "tee:intel-tdx", 1_000_000_000),
    )
}
LATTICE, SHA2 = map(Atom, list(PREMISES)[:2])


def signature(dual: bool) -> Formula:
    return Or((LATTICE, SHA2)) if dual else LATTICE


def nodes(formula: Formula) -> list[Formula]:
    return [formula, *(node for part in getattr(formula, "parts", ()) for node in nodes(part))]


def named(formula: Formula, kind: type | tuple[type, ...]) -> list[bytes]:
    return [node.id for node in nodes(formula) if isinstance(node, kind)]


def holds(formula: Formula, stands: Callable[[bytes], bool]) -> bool:
    match formula:
        case And(parts):
            return all(holds(part, stands) for part in parts)
        case Or(parts):
            return any(holds(part, stands) for part in parts)
        case Atom(identifier) | Reference(identifier):
            return stands(identifier)
    return formula


class Appraisal:
    """One claim under one policy, now."""

    def __init__(self, world: World, issued: Issued, policy: Policy) -> None:
        self.world, self.issued, self.policy = world, issued, policy
        self.places = Counter({issued.id: 1})
        self.unfolded = self.unfold(issued.claim.formula, self.places)

    def unfold(self, formula: Formula, places: Counter) -> Formula:
        """Counts each atom and claim that it passes in `places`."""
        if isinstance(formula, And | Or):
            return type(formula)(tuple(self.unfold(part, places) for part in formula.parts))
        if isinstance(formula, Atom | Reference):
            places[formula.id] += 1
        if isinstance(formula, Reference):
            other = self.world.claims[formula.id]
            return other.active(self.world.now) and self.unfold(other.claim.formula, places)
        return formula

    def price(self, atom: bytes) -> float:
        policy, bond = self.policy, self.world.bonds.get(atom)
        if atom in policy.assumed_broken or (bond and bond.broken):
            return 0
        atom_class, _, cost = (bond.atom_class, "", bond.unslashed) if bond else PREMISES[atom]
        if atom in policy.trusted or atom_class in policy.trusted_classes:
            return cost or 0 if atom in policy.distrusted else inf
        return cost or 0

    def cost(self, formula: Formula) -> tuple[float, float, bool]:
        """Low, high and exact, of an unfolded formula."""
        if not isinstance(formula, And | Or):
            price = self.price(formula.id) if isinstance(formula, Atom) else inf if formula else 0
            return price, price, True
        lows, highs, exacts = zip(*map(self.cost, formula.parts), strict=True)
        if isinstance(formula, And):
            return min(lows), min(highs), all(exacts)
        alternatives = Counter(atom for part in formula.parts for atom in set(named(part, Atom)))
        if any(count > 1 and 0 < self.price(atom) < inf for atom, count in alternatives.items()):
            return max(lows), sum(highs), all(exacts) and max(lows) == sum(highs)
        return sum(lows), sum(highs), all(exacts)

    def effective(self) -> float:
        claim, accepted = self.issued.claim, self.policy.adjudicators
        if claim.detection_permille == 0:
            return 0
        if accepted is not None and claim.adjudicator not in accepted:
            return 0
        low = self.cost(self.unfolded)[0]
        detected = inf if low == inf else low * claim.detection_permille // 1000
        return min(detected, self.price(claim.adjudicator) if claim.adjudicator else inf)

    def required(self, value: int) -> int:
        return divide_up(value * self.policy.kappa[0], self.policy.kappa[1])

    def capacity(self, formula: Formula) -> float:
        """Of an unfolded formula."""
        match formula:
            case And(parts):
                return min(map(self.capacity, parts))
            case Or(parts):
                return sum(map(self.capacity, parts))
            case Atom(atom) if self.price(atom) == inf:
                return inf
            case Atom(atom) if self.price(atom) and atom in self.world.bonds:
                free = self.world.bonds[atom].unslashed - self.world.reserved(atom)
                return free // self.places[atom]
        return inf if formula is True else 0

    def allocate(self, amount: int) -> tuple[dict[bytes, int], int]:
        """The hold on each bond, and the earliest end of a challenge period on the way there."""
        carried, ends = Counter({self.issued.id: amount}), []

        def share(formula: Formula, amount: int, places: int) -> None:
            if isinstance(formula, Atom | Reference):
                carried[formula.id] += amount
            elif isinstance(formula, And):
                for part in formula.parts:
                    share(part, amount, places)
            elif isinstance(formula, Or) and amount:
                rooms = [places * self.capacity(self.unfold(x, Counter())) for x in formula.parts]
                for part, its_share in zip(formula.parts, split(amount, rooms), strict=True):
                    share(part, its_share, places)

        # Newest first, so that a claim shares out the total of all the paths to it.
        for issued in reversed(self.world.claims.values()):
            if carried[issued.id]:
                ends.append(issued.challenge_until)
                share(issued.claim.formula, carried[issued.id], self.places[issued.id])
        bonds = [atom for atom in self.world.bonds if carried[atom] and self.price(atom) < inf]
        return {atom: carried[atom] for atom in sorted(bonds)}, min(ends)


def split(amount: int, rooms: list[float]) -> list[int]:
    if inf in rooms:
        return [amount * (branch == rooms.index(inf)) for branch in range(len(rooms))]
    shares = [amount * room // sum(rooms) for room in rooms]
    while remainder := amount - sum(shares):
        left = [room - share for room, share in zip(rooms, shares, strict=True)]
        shares[left.index(max(left))] += min(remainder, max(left))
    return shares
