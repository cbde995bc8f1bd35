"""SLH-DSA-SHA2-128f (FIPS 205): keys, signing and batch verification.

Every function releases the GIL and may be called from several threads. `path` names a SIMD path;
the default is chosen on first use and kept.
"""

from collections.abc import Sequence

SEED_BYTES: int
SECRET_KEY_BYTES: int
PUBLIC_KEY_BYTES: int
RANDOMNESS_BYTES: int
SIGNATURE_BYTES: int
CONTEXT_BYTES_MAX: int

def verify_many(
    items: Sequence[tuple[bytes, bytes, bytes, bytes]], path: str | None = None
) -> list[bool]:
    """A verdict on each `(public_key, message, context, signature)`, by the pure interface.

    A key or signature of the wrong length, or a context over 255 bytes, is False.
    """

def verify_many_internal(
    items: Sequence[tuple[bytes, bytes, bytes]], path: str | None = None
) -> list[bool]:
    """`slh_verify_internal` on each `(public_key, message, signature)`, for conformance tests."""

def public_key(seed: bytes, path: str | None = None) -> bytes:
    """PK.seed + PK.root, from the 48 bytes SK.seed + SK.prf + PK.seed.

    The secret key is `seed[:32] + public_key(seed)`.
    """

def sign(
    secret_key: bytes,
    message: bytes,
    context: bytes,
    randomness: bytes | None,
    path: str | None = None,
) -> bytes:
    """A pure signature, hedged with 16 bytes of `randomness`, or deterministic with None.

    Raises ValueError for a wrong length, and SionError if the key's PK.root does not follow from
    its seed, since such a signature would never verify.
    """
