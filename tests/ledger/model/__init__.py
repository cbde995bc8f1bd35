"""The ledger's rules in plain Python, as the judge of the fast implementation.

It shares the wire types with `sion.ledger`, and none of its rules, state or signature code.
It unfolds every formula, and scans every claim and reservation where the ledger keeps totals
and links. `blocks` outlines a transition, and each other subject has its operations.
"""

from tests.ledger.model.blocks import Model, Outcome

__all__ = ["Model", "Outcome"]
