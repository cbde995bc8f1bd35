"""A fast post-quantum ledger, and an AI agent runtime whose limits it enforces."""

__version__ = "0.1.0"
