"""SLH-DSA-SHA2-128f on every SIMD path, against `pqcrypto`."""

from functools import partial

from pqcrypto import InvalidSignatureError
from pqcrypto.sign import slh_dsa_sha2_128f

from sion._native import simd, slhdsa
from targets._signatures import compare, seeds_of

PATHS = {path: partial(slhdsa.verify_many, path=path) for path in simd.supported()}


def prepare(random):
    genuine = []
    for message_bytes, context_bytes in ((32, 0), (0, 51), (70, 1), (300, 255)):
        seed = random.randbytes(slhdsa.SEED_BYTES)
        message, context = random.randbytes(message_bytes), random.randbytes(context_bytes)
        key = slhdsa.public_key(seed)
        genuine.append(
            (key, message, context, slhdsa.sign(seed[:32] + key, message, context, None))
        )
    return genuine, seeds_of(genuine)


def peer(key, message, context, signature):
    try:
        slh_dsa_sha2_128f.verify(key, message, signature, context)
    except (InvalidSignatureError, ValueError):
        return False
    return True


def check(genuine, data):
    compare(genuine, data, 3, PATHS, peer)
