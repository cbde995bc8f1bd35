/* ML-DSA-44 verification (FIPS 204, the pure external interface) of many signatures at once.
 * Everything here is public data, so nothing needs to take constant time. */
#ifndef SION_MLDSA_BATCH_H
#define SION_MLDSA_BATCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "simd.h"

enum {
    SION_MLDSA_PUBLIC_KEY_BYTES = 1312,
    SION_MLDSA_SIGNATURE_BYTES = 2420,
    SION_MLDSA_CONTEXT_BYTES_MAX = 255,
    SION_MLDSA_CACHE_SECRET_BYTES = SION_MLDSA_PUBLIC_KEY_BYTES,
};

typedef struct {
    const uint8_t *data;
    size_t length;
} sion_mldsa_bytes;

typedef struct {
    sion_mldsa_bytes public_key, message, context, signature;
} sion_mldsa_item;

typedef struct {
    size_t keys;         /* held now */
    uint64_t expansions; /* lookups that missed */
} sion_mldsa_cache_counts;

typedef struct sion_mldsa_cache sion_mldsa_cache;

/* Fills the NTT's tables. Call it once, before anything else. */
void sion_mldsa_init(void);

/* `secret` is random, so that nobody can choose keys that collide. NULL if memory ran out. */
sion_mldsa_cache *sion_mldsa_cache_new(size_t keys_max, const uint8_t *secret);
void sion_mldsa_cache_free(sion_mldsa_cache *cache);
sion_mldsa_cache_counts sion_mldsa_cache_count(sion_mldsa_cache *cache);

/* One verdict for each item. Threads and paths may share a cache. Returns false, and the
 * verdicts mean nothing, if memory ran out. */
bool sion_mldsa_verify(sion_mldsa_cache *cache, sion_path path, const sion_mldsa_item *items,
                       size_t count, bool *verdicts);

#endif
