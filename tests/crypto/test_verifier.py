import gc
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest
from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA44PrivateKey
from pqcrypto.sign import slh_dsa_sha2_128f

from sion._native import mldsa, slhdsa
from sion.crypto import BatchVerifier, VerifierDisagreement, liboqs
from sion.crypto.verifier import ML_DSA, SLH_DSA
from sion.errors import SionError

LARGE = {ML_DSA: 601, SLH_DSA: 31}


@pytest.fixture(params=[ML_DSA, SLH_DSA])
def scheme(request):
    return request.param


@pytest.fixture(
    params=[{}, {"backend": "liboqs"}, {"cross_check": True}], ids=["native", "liboqs", "both"]
)
def options(request):
    if request.param and not liboqs.is_installed():
        pytest.skip("liboqs is not installed")
    return request.param


@cache
def signed(scheme, context=b"sion"):
    if scheme == ML_DSA:
        key = MLDSA44PrivateKey.generate()
        return key.public_key().public_bytes_raw(), b"pay", context, key.sign(b"pay", context)
    public_key, secret_key = slh_dsa_sha2_128f.keygen()
    return public_key, b"pay", context, slh_dsa_sha2_128f.sign(secret_key, b"pay", context)


def mixed_batch(scheme, size):
    """Items and their verdicts, in a pattern that does not repeat."""
    key, _, context, signature = signed(scheme)
    verdicts = [number.bit_count() % 2 == 0 for number in range(size)]
    return [(key, b"pay" if good else b"rob", context, signature) for good in verdicts], verdicts


def pool_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("sion-verify")}


@pytest.mark.parametrize("threads", [1, 3])
def test_each_item_gets_its_own_verdict_in_order(scheme, options, threads):
    with BatchVerifier(threads, **options) as verifier:
        for size in (0, 1, 2, LARGE[scheme]):
            items, verdicts = mixed_batch(scheme, size)
            assert verifier.verify(scheme, items) == verdicts


def test_every_simd_path(scheme, simd_path):
    items, verdicts = mixed_batch(scheme, 9)
    assert BatchVerifier(simd=simd_path).verify(scheme, items) == verdicts


def test_malformed_items_are_false(scheme, options):
    key, message, context, signature = signed(scheme)
    items = [
        (key[:-1], message, context, signature),
        (key + b"\0", message, context, signature),
        (key, message, context, signature[:-1]),
        (key, message, context, signature + b"\0"),
        (key, message, b"", signature),
        (key, message, bytes(256), signature),
        (b"", b"", b"", b""),
        signed(SLH_DSA if scheme == ML_DSA else ML_DSA),
        signed(scheme, context=b""),
    ]
    assert BatchVerifier(**options).verify(scheme, items) == [False] * 8 + [True]


def test_a_part_that_is_not_bytes_is_a_type_error_from_any_share(scheme, options):
    items, verdicts = mixed_batch(scheme, LARGE[scheme])
    with BatchVerifier(2, **options) as verifier:
        with pytest.raises(TypeError, match="bytes"):
            verifier.verify(scheme, [*items, (b"", "text", b"", b"")])
        assert verifier.verify(scheme, items) == verdicts


def test_only_large_batches_start_threads_and_closing_ends_them(scheme):
    before = pool_threads()
    with BatchVerifier(3) as verifier:
        verifier.verify(scheme, mixed_batch(scheme, 4)[0])
        assert not pool_threads() - before
        verifier.verify(scheme, mixed_batch(scheme, LARGE[scheme])[0])
        assert 1 <= len(pool_threads() - before) <= 2
    assert not pool_threads() - before
    verifier.close()
    with pytest.raises(ValueError, match="closed"):
        verifier.verify(scheme, [])


def test_an_unclosed_verifier_leaves_no_threads():
    before, verifier = pool_threads(), BatchVerifier(2)
    verifier.verify(ML_DSA, mixed_batch(ML_DSA, LARGE[ML_DSA])[0])
    (thread,) = pool_threads() - before
    del verifier
    gc.collect()
    thread.join(10)
    assert not thread.is_alive()


def test_many_callers_at_once(scheme, options):
    batches = [mixed_batch(scheme, LARGE[scheme] - number) for number in range(8)]
    with BatchVerifier(2, **options) as verifier, ThreadPoolExecutor(4) as callers:
        answers = callers.map(lambda batch: verifier.verify(scheme, batch[0]), batches)
        assert list(answers) == [verdicts for _, verdicts in batches]


@pytest.mark.parametrize("backend", ["native", "liboqs"])
def test_a_disagreement_names_the_scheme_and_the_item(scheme, backend, monkeypatch):
    class Credulous:
        def __init__(self, mechanism):
            self.verify_many = lambda items: [True] * len(items)

    monkeypatch.setattr(liboqs, "Verifier", Credulous)
    verifier = BatchVerifier(backend=backend, cross_check=True)
    good, bad = mixed_batch(scheme, 2)[0]
    assert verifier.verify(scheme, [good]) == [True]
    message = f"sion rejects and liboqs accepts {scheme} item 2 "
    with pytest.raises(VerifierDisagreement, match=message) as caught:
        verifier.verify(scheme, [good, good, bad])
    copy = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(copy, SionError)
    assert (copy.scheme, copy.index, copy.item) == (scheme, 2, bad)


def test_the_liboqs_backend_does_not_use_our_kernels(scheme, monkeypatch):
    if not liboqs.is_installed():
        pytest.skip("liboqs is not installed")
    monkeypatch.delattr(mldsa, "Verifier")
    monkeypatch.delattr(slhdsa, "verify_many")
    assert BatchVerifier(backend="liboqs").verify(scheme, [signed(scheme)]) == [True]


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="threads"):
        BatchVerifier(0)
    with pytest.raises(ValueError, match="'native' or 'liboqs'"):
        BatchVerifier(backend="openssl")
    with pytest.raises(SionError, match="'mmx' does not exist"):
        BatchVerifier(simd="mmx")
    with pytest.raises(ValueError, match="unknown scheme 'ML-DSA-65'"):
        BatchVerifier().verify("ML-DSA-65", [])


def test_importing_the_package_loads_no_kernel():
    program = "import sys, sion.crypto; print([name for name in sys.modules if '_native' in name])"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
