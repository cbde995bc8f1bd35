"""A claim together with everything that it rests on."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from sion.ledger.assurance.formulas import Atom, Reference, atoms_in, nodes, references_in
from sion.ledger.bonds import Assumption
from sion.ledger.claims import ClaimState
from sion.ledger.view import View


@dataclass(frozen=True)
class Backing:
    """References can share claims, so the unfolded formula can be exponentially large.

    Nothing unfolds it. Each pass visits `claims` once, in their order or against it.
    """

    id: bytes
    now: int
    claims: dict[bytes, ClaimState]
    """The Active claims beneath it in the order of issue, and then itself."""
    atoms: dict[bytes, Assumption | None]
    """Those that these claims name, and its adjudicator."""

    @property
    def claim(self) -> ClaimState:
        return self.claims[self.id]

    @cached_property
    def occurrences(self) -> Counter[bytes]:
        """How often each claim and each atom stands in the unfolded formula."""
        counts = Counter({self.id: 1})
        for identifier, claim in reversed(self.claims.items()):
            for node in nodes(claim.formula):
                if isinstance(node, Atom | Reference):
                    counts[node.id] += counts[identifier]
        return counts


def load_backing(view: View, identifier: bytes, now: int) -> Backing | None:
    """Reads the same objects under any policy, so one proof of them serves every reader."""
    claim = view.load(ClaimState, identifier)
    if claim is None:
        return None
    beneath = dict(active_beneath(view, references_in(claim.formula), now))
    claims = dict(sorted(beneath.items(), key=lambda item: item[1].serial)) | {identifier: claim}
    named = [atom for each in claims.values() for atom in atoms_in(each.formula)]
    named += [claim.adjudicator] if claim.adjudicator else []
    return Backing(
        identifier, now, claims, {atom: view.atom(atom) for atom in dict.fromkeys(named)}
    )


def active_beneath(
    view: View, references: list[bytes], now: int
) -> Iterable[tuple[bytes, ClaimState]]:
    """Each Active claim that these references lead to through Active claims, once."""
    pending, seen = list(references), set(references)
    while pending:
        identifier = pending.pop()
        claim = view.load(ClaimState, identifier)
        if claim and claim.status(now) == "Active":
            yield identifier, claim
            unseen = [each for each in references_in(claim.formula) if each not in seen]
            seen.update(unseen)
            pending += unseen
