"""SLH-DSA-SHA2-128f on one core: verifying a batch, and making one signature."""

import random

import pytest
from pqcrypto.sign import slh_dsa_sha2_128f

from bench import openssl
from bench.peers import CONTEXT, numbered_message, slhdsa_peer
from bench.timing import Work
from sion._native import simd, slhdsa
from sion.crypto import BatchVerifier, liboqs

SCHEME = "SLH-DSA-SHA2-128f"
LIBOQS_MECHANISM = "SLH_DSA_PURE_SHA2_128F"
OTHER_PATHS = [path for path in simd.supported() if path not in (simd.choose(), "avx512-emulated")]


def key_pair(rng):
    seed = rng.randbytes(slhdsa.SEED_BYTES)
    public_key = slhdsa.public_key(seed)
    return public_key, seed[:32] + public_key


@pytest.fixture(scope="module")
def items():
    """256 signatures, each by its own key."""
    rng = random.Random(256)
    signed = []
    for message in map(numbered_message, range(256)):
        public_key, secret_key = key_pair(rng)
        signature = slhdsa.sign(secret_key, message, CONTEXT, rng.randbytes(16))
        signed.append((public_key, message, CONTEXT, signature))
    return signed


def verifying(items, batch_size, verifier=None, **options):
    verifier = verifier or BatchVerifier(threads=1, **options)
    batches = [items[start : start + batch_size] for start in range(0, len(items), batch_size)]

    def check(verdicts):
        assert verdicts == [[True] * batch_size] * len(batches)

    return Work(lambda: [verifier.verify(SCHEME, batch) for batch in batches], len(items), check)


def signing(public_key, sign):
    messages = [numbered_message(number) for number in range(8)]

    def check(signatures):
        for message, signature in zip(messages, signatures, strict=True):
            slh_dsa_sha2_128f.verify(public_key, message, signature, CONTEXT)

    return Work(lambda: [sign(message) for message in messages], len(messages), check)


def beside(work, peer):
    """The median of three rounds, each timed in turn with the peer."""
    rounds = [(work.rate(), peer.rate()) for _ in range(3)]
    ratio, rate = sorted((rate / peer_rate, rate) for rate, peer_rate in rounds)[1]
    return f"{rate:,.0f}/s ({1e6 / rate:,.0f} µs), ratio {ratio:.2f}"


def test_slhdsa_verify(compare, report, items):
    peer = slhdsa_peer()
    compare("slhdsa_verify", verifying(items, len(items)), peer)

    others = {"batches of one": verifying(items, 1)}
    others |= {path: verifying(items, len(items), simd=path) for path in OTHER_PATHS}
    if liboqs.is_installed():
        others["liboqs"] = verifying(items, len(items), backend="liboqs")
    if openssl.is_installed():
        others[openssl.name()] = verifying(items, len(items), openssl.Keys())
    for name, work in others.items():
        report.note("slhdsa_verify", f"{name} {beside(work, peer)}")


def test_slhdsa_sign(compare, report):
    rng = random.Random(1)
    public_key, secret_key = key_pair(rng)

    def ours(path):
        return signing(
            public_key,
            lambda message: slhdsa.sign(secret_key, message, CONTEXT, rng.randbytes(16), path),
        )

    peer = signing(public_key, lambda message: slh_dsa_sha2_128f.sign(secret_key, message, CONTEXT))
    compare("slhdsa_sign", ours(None), peer)

    for path in OTHER_PATHS:
        report.note("slhdsa_sign", f"{path} {beside(ours(path), peer)}")
    if liboqs.is_installed():
        import oqs  # Without the C library, this import would try to download it.

        with oqs.Signature(LIBOQS_MECHANISM, secret_key) as signer:
            work = signing(public_key, lambda message: signer.sign_with_ctx_str(message, CONTEXT))
            report.note("slhdsa_sign", f"liboqs {beside(work, peer)}")
    if openssl.is_installed():
        keys = openssl.Keys()
        work = signing(public_key, lambda message: keys.sign(SCHEME, secret_key, message, CONTEXT))
        report.note("slhdsa_sign", f"{openssl.name()} {beside(work, peer)}")
