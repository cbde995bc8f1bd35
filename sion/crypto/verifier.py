"""Batch verification of both signature schemes, on several threads, with a second opinion."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import Self

from sion._native import mldsa, slhdsa
from sion._native.simd import choose as choose_simd_path
from sion.errors import SionError

ML_DSA = "ML-DSA-44"
SLH_DSA = "SLH-DSA-SHA2-128f"

Item = tuple[bytes, bytes, bytes, bytes]  # public key, message, context, signature
_Backend = dict[str, Callable[[Sequence[Item]], list[bool]]]

# A share is about half a millisecond of work: less does not repay waking a thread.
_SHARE_ITEMS_MIN = {ML_DSA: 96, SLH_DSA: 4}


class VerifierDisagreement(SionError):
    """Our verifier and liboqs judged a signature differently, so one of them has a bug."""

    def __init__(self, scheme: str, index: int, item: Item, native_verdict: bool) -> None:
        super().__init__(scheme, index, item, native_verdict)
        self.scheme = scheme
        self.index = index
        self.item = item
        self.native_verdict = native_verdict

    def __str__(self) -> str:
        ours, theirs = ("accepts", "rejects") if self.native_verdict else ("rejects", "accepts")
        return (
            f"sion {ours} and liboqs {theirs} {self.scheme} item {self.index} of the batch "
            f"(public key {self.item[0][:8].hex()}…, signature {self.item[3][:8].hex()}…); "
            "one of them has a bug, so trust neither verdict and report the item"
        )


def _native_backend(path: str) -> _Backend:
    return {
        ML_DSA: mldsa.Verifier(path).verify_many,
        SLH_DSA: partial(slhdsa.verify_many, path=path),
    }


def _liboqs_backend() -> _Backend:
    from sion.crypto import liboqs

    return {
        ML_DSA: liboqs.Verifier("ML-DSA-44").verify_many,
        SLH_DSA: liboqs.Verifier("SLH_DSA_PURE_SHA2_128F").verify_many,
    }


class BatchVerifier:
    """Verifies ML-DSA-44 and SLH-DSA-SHA2-128f signatures. Threads may share one.

    Keep it for as long as keys recur: it caches up to 2,048 expanded ML-DSA keys, of 22 KB each.

    Args:
        threads: How many threads share a large batch, counting the caller's.
        backend: "native" for our kernels, or "liboqs".
        cross_check: Run both backends, and raise `VerifierDisagreement` if they differ.
        simd: The kernels' SIMD path; by default `SION_SIMD`, or else the fastest.
    """

    def __init__(
        self,
        threads: int = 1,
        *,
        backend: str = "native",
        cross_check: bool = False,
        simd: str | None = None,
    ) -> None:
        if not isinstance(threads, int) or threads < 1:
            raise ValueError(f"threads must be a whole number from 1, not {threads!r}")
        if backend not in ("native", "liboqs"):
            raise ValueError(f"unknown backend {backend!r}; use 'native' or 'liboqs'")
        path = choose_simd_path(simd)
        self._backends: tuple[_Backend, ...] = ()
        if backend == "native" or cross_check:
            self._backends += (_native_backend(path),)
        if backend == "liboqs" or cross_check:
            self._backends += (_liboqs_backend(),)
        self._threads = threads
        # Its threads start on demand, and end when it is shut down or collected.
        self._pool = ThreadPoolExecutor(max(threads - 1, 1), thread_name_prefix="sion-verify")

    def verify(self, scheme: str, items: Sequence[Item]) -> list[bool]:
        """A verdict for each `(public_key, message, context, signature)`, in order.

        A key or signature of the wrong length, or a context of more than 255 bytes, is False.
        """
        backends = self._backends
        if not backends:
            raise ValueError("this BatchVerifier is closed; make a new one")
        if scheme not in _SHARE_ITEMS_MIN:
            raise ValueError(f"unknown scheme {scheme!r}; use {ML_DSA!r} or {SLH_DSA!r}")
        items = list(items)
        verdicts = self._share_out(backends[0], scheme, items)
        for second_opinion in backends[1:]:
            for index, verdict in enumerate(self._share_out(second_opinion, scheme, items)):
                if verdict != verdicts[index]:
                    raise VerifierDisagreement(scheme, index, items[index], verdicts[index])
        return verdicts

    def _share_out(self, backend: _Backend, scheme: str, items: list[Item]) -> list[bool]:
        verify_many = backend[scheme]
        share_count = min(self._threads, len(items) // _SHARE_ITEMS_MIN[scheme])
        if share_count < 2:
            return verify_many(items)
        edges = (len(items) * number // share_count for number in range(share_count + 1))
        first, *others = (items[start:end] for start, end in pairwise(edges))
        try:
            futures = [self._pool.submit(verify_many, share) for share in others]
        except RuntimeError:  # closed meanwhile, or no thread can start
            return verify_many(items)
        verdicts = verify_many(first)
        for share, future in zip(others, futures, strict=True):
            # A share that still waits behind another caller's is quicker done here.
            verdicts += verify_many(share) if future.cancel() else future.result()
        return verdicts

    def close(self) -> None:
        """Ends the threads and frees the cache. A call under way still gets its verdicts."""
        self._backends = ()
        self._pool.shutdown()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
