"""Memory logs: atoms kept here, whose head on the ledger shows that they only grew."""
