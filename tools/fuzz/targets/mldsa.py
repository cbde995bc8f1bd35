"""ML-DSA-44 on every SIMD path, against `cryptography`."""

from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA44PrivateKey

from sion._native import simd
from sion._native.mldsa import Verifier
from targets._signatures import compare, seeds_of
from tests._native.test_mldsa import by_cryptography

# A small cache, so that keys are displaced too.
PATHS = {path: Verifier(path, cached_keys_max=8).verify_many for path in simd.supported()}


def prepare(random):
    genuine = []
    for message_bytes, context_bytes in ((32, 0), (0, 51), (70, 1), (300, 255)):
        secret = MLDSA44PrivateKey.from_seed_bytes(random.randbytes(32))
        message, context = random.randbytes(message_bytes), random.randbytes(context_bytes)
        key = secret.public_key().public_bytes_raw()
        genuine.append((key, message, context, secret.sign(message, context)))
    return genuine, seeds_of(genuine)


def check(genuine, data):
    compare(genuine, data, 10, PATHS, by_cryptography)
