from collections.abc import Iterable, Mapping

class Envelope:
    """Signed transactions. Its length is their number, or zero if it could not be read."""

    raw: bytes
    code: int
    """Zero, or why the whole envelope is rejected. The rest is set only if it was read."""
    signer: bytes
    """The digest of the keys that signed it."""
    policy: int
    batched: bool
    message: bytes
    """What was signed: a transaction's digest or a batch's root."""
    signature: bytes
    carried_keys: bytes | None
    """The signer's public keys, if a member has them."""
    consents: list[tuple[bytes, bytes, bytes]]
    """Public keys, the digest that they consent to, and their signature."""
    foreign: list[tuple[int, bytes, int]]
    """The code, payload and offset of each operation that only Python can read."""

    def __len__(self) -> int: ...
    def reject(self, code: int, detail: bytes = b"") -> None: ...

class Decoder:
    """For one chain. Threads may share it."""

    def __init__(
        self,
        transaction_key: bytes,
        account_key: bytes,
        codes: Mapping[str, int],
        operations: Iterable[int],
    ) -> None: ...
    def decode(self, envelopes: list[bytes]) -> list[Envelope]:
        """Verifies no signature."""

    def restore(self, entries: bytes, count: int) -> Envelope:
        """A stored block's transactions, to be run again without being authorised again."""
