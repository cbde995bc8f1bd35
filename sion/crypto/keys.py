"""Key policies: which post-quantum signatures an account makes, and the keys behind them."""

import os
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from blake3 import blake3
from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA44PrivateKey

from sion._native import slhdsa
from sion.crypto.hashing import Domain
from sion.crypto.verifier import ML_DSA, SLH_DSA, BatchVerifier

SEED_BYTES = 32
LATTICE_KEY_BYTES = 1312
LATTICE_SIGNATURE_BYTES = 2420
HASH_KEY_BYTES = 32
HASH_SIGNATURE_BYTES = 17088

ACCOUNT = Domain("account")


class KeyPolicy(IntEnum):
    LATTICE = 1
    """ML-DSA-44 alone: small and quick, for the hot keys of busy agents."""
    DUAL = 2
    """ML-DSA-44 and SLH-DSA-SHA2-128f. Both must verify, so a forger has to break both."""

    @property
    def keys_bytes(self) -> int:
        return 1 + LATTICE_KEY_BYTES + (HASH_KEY_BYTES if self is KeyPolicy.DUAL else 0)


@dataclass(frozen=True)
class PublicKeys:
    """The policy's byte, the ML-DSA key and, under the dual policy, the SLH-DSA key."""

    encoded: bytes

    def __post_init__(self) -> None:
        if not self.encoded or len(self.encoded) != self.policy.keys_bytes:
            raise ValueError("these bytes are not the public keys of a key policy")

    @cached_property
    def policy(self) -> KeyPolicy:
        return KeyPolicy(self.encoded[0])

    @cached_property
    def digest(self) -> bytes:
        """Also the id of the account that starts with these keys."""
        return ACCOUNT.digest(self.encoded)

    @cached_property
    def lattice_key(self) -> bytes:
        return self.encoded[1 : 1 + LATTICE_KEY_BYTES]

    @cached_property
    def hash_key(self) -> bytes:
        return self.encoded[1 + LATTICE_KEY_BYTES :]


class SigningKeys:
    """The secret keys that a seed gives for one policy, after `generation` rotations."""

    def __init__(self, seed: bytes, policy: KeyPolicy, generation: int = 0) -> None:
        if len(seed) != SEED_BYTES:
            raise ValueError(f"a seed is {SEED_BYTES} bytes, not {len(seed)}")
        source = seed + bytes([policy]) + generation.to_bytes(4, "little")
        material = blake3(source, derive_key_context="sion 1 signing keys").digest(80)
        self._lattice = MLDSA44PrivateKey.from_seed_bytes(material[:32])
        hash_key = slhdsa.public_key(material[32:]) if policy is KeyPolicy.DUAL else b""
        self._hash_secret = material[32:64] + hash_key
        lattice_key = self._lattice.public_key().public_bytes_raw()
        self.public = PublicKeys(bytes([policy]) + lattice_key + hash_key)

    def sign(self, message: bytes, context: bytes) -> bytes:
        signature = self._lattice.sign(message, context)
        if self.public.policy is KeyPolicy.DUAL:
            signature += slhdsa.sign(self._hash_secret, message, context, os.urandom(16))
        return signature


Signed = tuple[PublicKeys, bytes, bytes, bytes]
"""Keys, message, context and signature."""


def verify_all(verifier: BatchVerifier, signed: list[Signed]) -> list[bool]:
    """Whether each signature holds under every scheme of its keys' policy."""
    split = LATTICE_SIGNATURE_BYTES
    verdicts = verifier.verify(
        ML_DSA,
        [
            (keys.lattice_key, message, context, signature[:split] if keys.hash_key else signature)
            for keys, message, context, signature in signed
        ],
    )
    # The dearer scheme runs only where the cheaper one passed.
    dual = [index for index, item in enumerate(signed) if verdicts[index] and item[0].hash_key]
    hash_verdicts = verifier.verify(
        SLH_DSA,
        [
            (keys.hash_key, message, context, signature[split:])
            for keys, message, context, signature in map(signed.__getitem__, dual)
        ],
    )
    for index, verdict in zip(dual, hash_verdicts, strict=True):
        verdicts[index] = verdict
    return verdicts
