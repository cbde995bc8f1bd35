"""Keys, hashing and proofs."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sion.crypto.verifier import BatchVerifier, VerifierDisagreement

__all__ = ["BatchVerifier", "VerifierDisagreement"]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that hashing alone does not pay for the kernels and a thread pool.
    if name in __all__:
        from sion.crypto import verifier

        return getattr(verifier, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
