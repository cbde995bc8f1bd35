REPEAT: int
"""Stands in for the outcome of a digest that ran before, at the height and index given."""
DIGEST_RECORD_BYTES: int
ACCOUNT_PREFIX_BYTES: int
ACCOUNT_RECORD_BYTES: int

class BlockBuilder:
    """What `Validator.execute` made of a block."""

    transactions: int
    """How many were kept. Rejected and repeated ones were not."""
    successes: int
    claims: int
    horizon: int
    """The latest of their last valid Pulses."""
    entries: bytes
    receipts_root: bytes
    claims_root: bytes
    digest_records: bytes
    account_records: bytes
    outcomes: list[bytes]
    """For each envelope, a MessagePack array of `Outcome`."""
    repeating: set[int]
    """The envelopes whose outcomes hold a `REPEAT`."""
