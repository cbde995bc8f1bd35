"""The ledger's rules in plain Python, as the judge of the fast implementation.

It shares the wire types with `sion.ledger`, and none of its rules, state or signature code.
`blocks` outlines a transition; `accounts`, `charters` and `oversight` hold the operations.
"""

from tests.ledger.model.blocks import Model, Outcome

__all__ = ["Model", "Outcome"]
