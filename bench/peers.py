"""R and S: the verification rates that the signature and ledger rows are ratios to."""

from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA44PrivateKey
from pqcrypto.sign import slh_dsa_sha2_128f

from bench.timing import Work

CONTEXT = b"sion bench"


def numbered_message(number: int) -> bytes:
    """As long as a digest, which is what the ledger signs."""
    return number.to_bytes(32, "little")


def mldsa_peer() -> Work:
    """R: `cryptography` verifying ML-DSA-44 on one core, with its keys already loaded."""
    signed = []
    for number in range(64):
        key, message = MLDSA44PrivateKey.generate(), numbered_message(number)
        signed.append((key.public_key().verify, key.sign(message, CONTEXT), message))
    signed *= 64

    def run():
        for verify, signature, message in signed:
            verify(signature, message, CONTEXT)

    return Work(run, len(signed), check=raises_if_invalid)


def slhdsa_peer() -> Work:
    """S: `pqcrypto` verifying SLH-DSA-SHA2-128f on one core."""
    public_key, secret_key = slh_dsa_sha2_128f.keygen()
    messages = [numbered_message(number) for number in range(16)]
    signed = [(each, slh_dsa_sha2_128f.sign(secret_key, each, CONTEXT)) for each in messages] * 12

    def run():
        for message, signature in signed:
            slh_dsa_sha2_128f.verify(public_key, message, signature, CONTEXT)

    return Work(run, len(signed), check=raises_if_invalid)


def raises_if_invalid(_answer: None) -> None:
    """Both peers raise on a bad signature, so a run that returned has checked itself."""
