"""Durable storage: versioned LMDB records, an append-only log and sorted runs."""
