/* Turns away what is malformed, orders the rest by key, and feeds a SIMD path in groups. */
#include <stdlib.h>

#include "cache.h"

/* A well-formed item, waiting its turn. */
typedef struct {
    size_t index;
    uint64_t fingerprint;
} ticket;

typedef struct {
    candidate candidates[GROUP_SIZE];
    cache_entry *borrowed[GROUP_SIZE];
    expanded_key *new_keys[GROUP_SIZE];
    int candidate_count, borrowed_count, new_key_count;
} group;

static const path_kernels *kernels_for(sion_path path) {
#if SION_X86
    if (path == SION_AVX2 || path == SION_SHA_NI) return &sion_mldsa_avx2;
    if (path == SION_AVX512) return &sion_mldsa_avx512;
#endif
    return path == SION_AVX512_EMULATED ? &sion_mldsa_avx512_emulated : &sion_mldsa_portable;
}

/* Algorithm 21. The hints are OMEGA positions and then where each row ends. One encoding alone
 * is valid: ends that never go back, positions that rise within a row, and zeros after them. */
static bool hints_are_canonical(const uint8_t *hints) {
    int start = 0;
    for (int row = 0; row < K; row++) {
        int end = hints[OMEGA + row];
        if (end < start || end > OMEGA) return false;
        for (int i = start + 1; i < end; i++)
            if (hints[i - 1] >= hints[i]) return false;
        start = end;
    }
    for (int i = start; i < OMEGA; i++)
        if (hints[i] != 0) return false;
    return true;
}

static bool has_right_lengths(const sion_mldsa_item *item) {
    return item->public_key.length == SION_MLDSA_PUBLIC_KEY_BYTES &&
           item->signature.length == SION_MLDSA_SIGNATURE_BYTES &&
           item->context.length <= SION_MLDSA_CONTEXT_BYTES_MAX;
}

static const expanded_key *key_for(group *pending, sion_mldsa_cache *cache,
                                   const uint8_t *public_key, uint64_t fingerprint) {
    for (int i = 0; i < pending->borrowed_count; i++)
        if (entry_holds(pending->borrowed[i], public_key, fingerprint))
            return &pending->borrowed[i]->key;
    bool is_new;
    cache_entry *entry = sion_mldsa_borrow(cache, public_key, fingerprint, &is_new);
    if (!entry) return NULL;
    pending->borrowed[pending->borrowed_count++] = entry;
    if (is_new) pending->new_keys[pending->new_key_count++] = &entry->key;
    return &entry->key;
}

static void run_group(group *pending, sion_mldsa_cache *cache, sion_path path) {
    const path_kernels *kernels = kernels_for(path);
    kernels->expand_keys(pending->new_keys, pending->new_key_count);
    kernels->verify_group(pending->candidates, pending->candidate_count);
    sion_mldsa_give_back(cache, pending->borrowed, pending->borrowed_count);
    pending->candidate_count = pending->borrowed_count = pending->new_key_count = 0;
}

/* Writes a ticket for each well-formed item, and says how many that was. */
static size_t issue_tickets(ticket *tickets, const sion_mldsa_cache *cache,
                            const sion_mldsa_item *items, size_t count) {
    size_t issued = 0;
    for (size_t i = 0; i < count; i++) {
        if (i + 2 < count && has_right_lengths(&items[i + 2])) {
            prefetch(items[i + 2].signature.data + HINTS_OFFSET, OMEGA + K);
            prefetch(items[i + 2].public_key.data, SION_MLDSA_PUBLIC_KEY_BYTES);
        }
        const sion_mldsa_item *item = &items[i];
        if (has_right_lengths(item) && hints_are_canonical(item->signature.data + HINTS_OFFSET))
            tickets[issued++] = (ticket){i, sion_mldsa_fingerprint(cache, item->public_key.data)};
    }
    return issued;
}

/* A counting sort on the fingerprints' high bits. It brings a key's signatures together, so that
 * its 22 KB come into the CPU's cache once; the odd two keys that mingle do no harm. */
static bool order_by_key(ticket *ordered, const ticket *tickets, size_t count) {
    int bits = 1;
    while ((size_t)1 << bits < count) bits++;
    size_t bins = (size_t)1 << bits, *ends = calloc(bins, sizeof *ends);
    if (!ends) return false;
    for (size_t i = 0; i < count; i++) ends[tickets[i].fingerprint >> (64 - bits)]++;
    for (size_t bin = 1; bin < bins; bin++) ends[bin] += ends[bin - 1];
    for (size_t i = 0; i < count; i++)
        ordered[--ends[tickets[i].fingerprint >> (64 - bits)]] = tickets[i];
    free(ends);
    return true;
}

bool sion_mldsa_verify(sion_mldsa_cache *cache, sion_path path, const sion_mldsa_item *items,
                       size_t count, bool *verdicts) {
    if (count == 0) return true;
    memset(verdicts, false, count * sizeof *verdicts);
    ticket *tickets = calloc(count, 2 * sizeof *tickets);
    if (!tickets) return false;
    ticket *ordered = tickets + count;
    size_t issued = issue_tickets(tickets, cache, items, count);
    bool enough_memory = order_by_key(ordered, tickets, issued);

    group pending = {0};
    for (size_t i = 0; i < issued && enough_memory; i++) {
        if (i + 2 < issued)
            prefetch(items[ordered[i + 2].index].public_key.data, SION_MLDSA_PUBLIC_KEY_BYTES);
        const sion_mldsa_item *item = &items[ordered[i].index];
        const expanded_key *key =
            key_for(&pending, cache, item->public_key.data, ordered[i].fingerprint);
        enough_memory = key != NULL;
        if (!key) break;
        pending.candidates[pending.candidate_count++] =
            (candidate){item, key, &verdicts[ordered[i].index]};
        if (pending.candidate_count == GROUP_SIZE) run_group(&pending, cache, path);
    }
    if (pending.candidate_count) run_group(&pending, cache, path);
    free(tickets);
    return enough_memory;
}
