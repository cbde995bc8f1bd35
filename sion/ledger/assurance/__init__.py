"""The algebra of claims: what one rests on, what it costs to corrupt, and whether to rely on it.

It is pure, so the ledger's rules and a reader with a policy of its own run the same code.
"""
