/* Expanded keys, shared between threads and bounded in number. */
#ifndef SION_MLDSA_CACHE_H
#define SION_MLDSA_CACHE_H

#include "scheme.h"

typedef struct cache_entry {
    expanded_key key;
    uint64_t fingerprint;
    struct cache_entry *next_in_bucket;
    struct cache_entry *colder, *warmer; /* its neighbours while it is idle */
    size_t borrowers;
    bool expanded; /* until then only its first borrower knows of it */
    bool recurring;
} cache_entry;

/* A hash of the whole key under the cache's secret. Its high bits are the well-mixed ones. */
uint64_t sion_mldsa_fingerprint(const sion_mldsa_cache *cache, const uint8_t *public_key);

/* The key's entry, which stays put until it is given back. If `*is_new`, the caller must expand
 * it before that. NULL if memory ran out. */
cache_entry *sion_mldsa_borrow(sion_mldsa_cache *cache, const uint8_t *public_key,
                               uint64_t fingerprint, bool *is_new);
void sion_mldsa_give_back(sion_mldsa_cache *cache, cache_entry *const *entries, int count);

static inline bool entry_holds(const cache_entry *entry, const uint8_t *public_key,
                               uint64_t fingerprint) {
    return entry->fingerprint == fingerprint &&
           memcmp(entry->key.encoded, public_key, sizeof entry->key.encoded) == 0;
}

#endif
