"""ML-DSA-44 verification in batches, over a cache of expanded keys."""

import os

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_GET_SIZE
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport uint8_t, uint64_t

from sion._native import simd


cdef extern from "mldsa/batch.h" nogil:
    enum:
        SION_MLDSA_CACHE_SECRET_BYTES

    ctypedef bint c_bool "bool"

    ctypedef enum sion_path:
        pass

    ctypedef struct sion_mldsa_bytes:
        const uint8_t *data
        size_t length

    ctypedef struct sion_mldsa_item:
        sion_mldsa_bytes public_key, message, context, signature

    ctypedef struct sion_mldsa_cache_counts:
        size_t keys
        uint64_t expansions

    ctypedef struct sion_mldsa_cache:
        pass

    void sion_mldsa_init()
    sion_mldsa_cache *sion_mldsa_cache_new(size_t keys_max, const uint8_t *secret)
    void sion_mldsa_cache_free(sion_mldsa_cache *cache)
    sion_mldsa_cache_counts sion_mldsa_cache_count(sion_mldsa_cache *cache)
    bint sion_mldsa_verify(
        sion_mldsa_cache *cache,
        sion_path path,
        const sion_mldsa_item *items,
        size_t count,
        c_bool *verdicts,
    )

CACHED_KEYS_DEFAULT = 2048
CACHED_KEYS_LIMIT = 1 << 20

sion_mldsa_init()


cdef int view_bytes(sion_mldsa_bytes *view, object part) except -1:
    if not isinstance(part, bytes):
        raise TypeError(f"an item's parts must be bytes, not {type(part).__name__}")
    view.data = <const uint8_t *>PyBytes_AS_STRING(part)
    view.length = PyBytes_GET_SIZE(part)
    return 0


cdef int view_item(sion_mldsa_item *view, tuple item) except -1:
    if len(item) != 4:
        raise ValueError("an item must be (public_key, message, context, signature)")
    view_bytes(&view.public_key, item[0])
    view_bytes(&view.message, item[1])
    view_bytes(&view.context, item[2])
    view_bytes(&view.signature, item[3])
    return 0


cdef class Verifier:
    cdef sion_mldsa_cache *cache
    cdef sion_path path

    def __cinit__(self, path=None, cached_keys_max=CACHED_KEYS_DEFAULT):
        if not 0 <= cached_keys_max <= CACHED_KEYS_LIMIT:
            raise ValueError(f"cached_keys_max must be from 0 to {CACHED_KEYS_LIMIT:,}")
        self.path = <sion_path><int>simd.number(path)
        cdef bytes secret = os.urandom(SION_MLDSA_CACHE_SECRET_BYTES)
        self.cache = sion_mldsa_cache_new(cached_keys_max, secret)
        if self.cache == NULL:
            raise MemoryError

    def __dealloc__(self):
        sion_mldsa_cache_free(self.cache)

    @property
    def cached_keys(self):
        return sion_mldsa_cache_count(self.cache).keys

    @property
    def expansions(self):
        return sion_mldsa_cache_count(self.cache).expansions

    def verify_many(self, items):
        # Tuples of our own keep the bytes alive, whatever other threads do to `items`.
        cdef list held = [tuple(item) for item in items]
        cdef size_t i, count = len(held)
        cdef bint enough_memory
        cdef sion_mldsa_item *views = <sion_mldsa_item *>PyMem_Calloc(count, sizeof(views[0]))
        cdef c_bool *verdicts = <c_bool *>PyMem_Calloc(count, sizeof(c_bool))
        try:
            if views == NULL or verdicts == NULL:
                raise MemoryError
            for i in range(count):
                view_item(&views[i], held[i])
            with nogil:
                enough_memory = sion_mldsa_verify(self.cache, self.path, views, count, verdicts)
            if not enough_memory:
                raise MemoryError
            return [verdicts[i] for i in range(count)]
        finally:
            PyMem_Free(views)
            PyMem_Free(verdicts)
