/* A chained hash table of expanded keys, with the idle ones queued from cold to warm.
 *
 * The coldest is evicted first. A key that has come only once goes to the cold end, so a flood of
 * new keys recycles a few entries and leaves the regulars alone. Each bucket remembers the last
 * key evicted from it, which is how a newcomer is recognised when it comes again.
 *
 * Borrowed entries are never evicted. If all are borrowed the cache runs over its bound, by at
 * most a group for each thread, until they come back. */
#include "cache.h"

#include <pthread.h>
#include <stdlib.h>

enum { KEY_WORDS = SION_MLDSA_PUBLIC_KEY_BYTES / 4 };

typedef struct {
    cache_entry *first;
    uint64_t evicted_fingerprint;
} bucket;

struct sion_mldsa_cache {
    uint32_t secret[KEY_WORDS];
    size_t keys_max;
    int bucket_bits;
    pthread_mutex_t lock; /* guards what follows, and all of an entry but its key */
    sion_mldsa_cache_counts counts;
    cache_entry *coldest, *warmest;
    bucket buckets[];
};

sion_mldsa_cache *sion_mldsa_cache_new(size_t keys_max, const uint8_t *secret) {
    int bucket_bits = 1;
    while ((size_t)1 << bucket_bits < 4 * keys_max) bucket_bits++;
    sion_mldsa_cache *cache = calloc(1, sizeof *cache + (sizeof(bucket) << bucket_bits));
    if (!cache) return NULL;
    if (pthread_mutex_init(&cache->lock, NULL) != 0) {
        free(cache);
        return NULL;
    }
    memcpy(cache->secret, secret, sizeof cache->secret);
    cache->keys_max = keys_max;
    cache->bucket_bits = bucket_bits;
    return cache;
}

void sion_mldsa_cache_free(sion_mldsa_cache *cache) {
    if (!cache) return;
    for (cache_entry *entry = cache->coldest, *warmer; entry; entry = warmer) {
        warmer = entry->warmer;
        free(entry);
    }
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

sion_mldsa_cache_counts sion_mldsa_cache_count(sion_mldsa_cache *cache) {
    pthread_mutex_lock(&cache->lock);
    sion_mldsa_cache_counts counts = cache->counts;
    pthread_mutex_unlock(&cache->lock);
    return counts;
}

/* The NH universal hash: two keys collide under at most one secret in 2^32. */
uint64_t sion_mldsa_fingerprint(const sion_mldsa_cache *cache, const uint8_t *public_key) {
    uint64_t sum = 0;
    for (int i = 0, j = KEY_WORDS / 2; j < KEY_WORDS; i++, j++) {
        uint32_t left, right;
        memcpy(&left, public_key + 4 * i, 4);
        memcpy(&right, public_key + 4 * j, 4);
        sum += (uint64_t)(left + cache->secret[i]) * (right + cache->secret[j]);
    }
    return (sum ^ sum >> 32) * 0x9e3779b97f4a7c15u;
}

static bucket *bucket_of(sion_mldsa_cache *cache, uint64_t fingerprint) {
    return &cache->buckets[fingerprint >> (64 - cache->bucket_bits)];
}

static void enqueue(sion_mldsa_cache *cache, cache_entry *entry) {
    entry->colder = entry->recurring ? cache->warmest : NULL;
    entry->warmer = entry->recurring ? NULL : cache->coldest;
    *(entry->colder ? &entry->colder->warmer : &cache->coldest) = entry;
    *(entry->warmer ? &entry->warmer->colder : &cache->warmest) = entry;
}

static void dequeue(sion_mldsa_cache *cache, cache_entry *entry) {
    *(entry->colder ? &entry->colder->warmer : &cache->coldest) = entry->warmer;
    *(entry->warmer ? &entry->warmer->colder : &cache->warmest) = entry->colder;
}

static cache_entry *evict_coldest(sion_mldsa_cache *cache) {
    cache_entry *entry = cache->coldest;
    bucket *home = bucket_of(cache, entry->fingerprint);
    cache_entry **link = &home->first;
    while (*link != entry) link = &(*link)->next_in_bucket;
    *link = entry->next_in_bucket;
    home->evicted_fingerprint = entry->fingerprint;
    dequeue(cache, entry);
    cache->counts.keys--;
    return entry;
}

static cache_entry *admit(sion_mldsa_cache *cache, const uint8_t *public_key,
                          uint64_t fingerprint) {
    bool recurring = bucket_of(cache, fingerprint)->evicted_fingerprint == fingerprint;
    cache_entry *entry = cache->counts.keys >= cache->keys_max && cache->coldest
                             ? evict_coldest(cache)
                             : aligned_alloc(_Alignof(cache_entry), sizeof(cache_entry));
    if (!entry) return NULL;
    memcpy(entry->key.encoded, public_key, sizeof entry->key.encoded);
    entry->fingerprint = fingerprint;
    entry->borrowers = 1;
    entry->expanded = false;
    entry->recurring = recurring;
    cache->counts.keys++;
    cache->counts.expansions++;
    return entry;
}

static cache_entry *find(sion_mldsa_cache *cache, const uint8_t *public_key, uint64_t fingerprint) {
    cache_entry *entry = bucket_of(cache, fingerprint)->first;
    while (entry && !entry_holds(entry, public_key, fingerprint)) entry = entry->next_in_bucket;
    return entry;
}

cache_entry *sion_mldsa_borrow(sion_mldsa_cache *cache, const uint8_t *public_key,
                               uint64_t fingerprint, bool *is_new) {
    pthread_mutex_lock(&cache->lock);
    cache_entry *entry = find(cache, public_key, fingerprint);
    *is_new = !entry;
    if (entry) {
        if (entry->borrowers++ == 0) dequeue(cache, entry);
        entry->recurring = true;
    } else {
        entry = admit(cache, public_key, fingerprint);
    }
    pthread_mutex_unlock(&cache->lock);
    return entry;
}

/* Threads that meet a new key together each expand it, and the first copy back is kept. */
static bool publish(sion_mldsa_cache *cache, cache_entry *entry) {
    if (find(cache, entry->key.encoded, entry->fingerprint)) return false;
    bucket *home = bucket_of(cache, entry->fingerprint);
    entry->next_in_bucket = home->first;
    entry->expanded = true;
    home->first = entry;
    return true;
}

void sion_mldsa_give_back(sion_mldsa_cache *cache, cache_entry *const *entries, int count) {
    pthread_mutex_lock(&cache->lock);
    for (int i = 0; i < count; i++) {
        cache_entry *entry = entries[i];
        if (!entry->expanded && !publish(cache, entry)) {
            cache->counts.keys--;
            free(entry);
        } else if (--entry->borrowers == 0) {
            enqueue(cache, entry);
        }
    }
    while (cache->counts.keys > cache->keys_max && cache->coldest) free(evict_coldest(cache));
    pthread_mutex_unlock(&cache->lock);
}
