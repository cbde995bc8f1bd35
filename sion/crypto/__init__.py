"""Keys, hashing and proofs."""
