from collections.abc import Sequence

CACHED_KEYS_DEFAULT: int
CACHED_KEYS_LIMIT: int

class Verifier:
    """ML-DSA-44 verification that remembers expanded keys. Threads may share one.

    A cached key takes 22 KB, allocated when the key is first seen. Once the cache is full, keys
    that come only once displace each other and not the regulars.
    """

    def __init__(self, path: str | None = None, cached_keys_max: int = ...) -> None: ...
    @property
    def cached_keys(self) -> int:
        """How many expanded keys are held now."""

    @property
    def expansions(self) -> int:
        """How many times a key was not in the cache."""

    def verify_many(self, items: Sequence[tuple[bytes, bytes, bytes, bytes]]) -> list[bool]:
        """A verdict for each `(public_key, message, context, signature)`, without the GIL.

        This is FIPS 204's ML-DSA.Verify. A key or signature of the wrong length, or a context
        of more than 255 bytes, is False.
        """
