"""BLAKE3, with a key for each purpose so that no digest can pass for another."""

from blake3 import blake3

DIGEST_BYTES = 32
NO_DIGEST = bytes(DIGEST_BYTES)


class Domain:
    """One purpose of hashing, optionally within a scope such as a chain id.

    The purpose goes into BLAKE3's key and not into the input, where a prefix would push a
    64-byte tree node into a second block.
    """

    __slots__ = ("key",)

    def __init__(self, purpose: str, scope: bytes = b"") -> None:
        self.key = blake3(scope, derive_key_context=f"sion 1 {purpose}").digest()

    def digest(self, data: bytes | memoryview) -> bytes:
        return blake3(data, key=self.key).digest()
