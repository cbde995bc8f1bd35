"""What an agent remembers: one log of atoms kept here, whose head on the ledger only grows."""
