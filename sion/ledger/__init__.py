"""What the ledger is: transactions, rules, state, blocks and their proofs. It has no clock."""
