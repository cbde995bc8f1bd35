/* Turns away what is malformed, orders the rest by key, and feeds a SIMD path in groups. */
#include <stdlib.h>

#include "cache.h"

/* A well-formed item, waiting its turn. */
typedef struct ticket {
    struct ticket *next;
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

/* Algorithm 21. The hints are OMEGA positions and then where each row's end. One encoding alone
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

static bool is_well_formed(const sion_mldsa_item *item) {
    return item->public_key.length == SION_MLDSA_PUBLIC_KEY_BYTES &&
           item->signature.length == SION_MLDSA_SIGNATURE_BYTES &&
           item->context.length <= SION_MLDSA_CONTEXT_BYTES_MAX &&
           hints_are_canonical(item->signature.data + HINTS_OFFSET);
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

static void run_group(group *pending, sion_mldsa_cache *cache, const path_kernels *kernels) {
    kernels->expand_keys(pending->new_keys, pending->new_key_count);
    kernels->verify_group(pending->candidates, pending->candidate_count);
    sion_mldsa_give_back(cache, pending->borrowed, pending->borrowed_count);
    pending->candidate_count = pending->borrowed_count = pending->new_key_count = 0;
}

bool sion_mldsa_verify(sion_mldsa_cache *cache, sion_path path, const sion_mldsa_item *items,
                       size_t count, bool *verdicts) {
    if (count == 0) return true;
    int queue_bits = 1;
    while ((size_t)1 << queue_bits < count) queue_bits++;
    size_t queue_count = (size_t)1 << queue_bits;
    ticket **queues = calloc(queue_count, sizeof *queues);
    ticket *tickets = calloc(count, sizeof *tickets);
    bool enough_memory = queues && tickets;

    /* A key's signatures share a queue, so its 21 KB come into the CPU's cache once. */
    for (size_t i = 0; i < count && enough_memory; i++) {
        verdicts[i] = false;
        if (!is_well_formed(&items[i])) continue;
        uint64_t fingerprint = sion_mldsa_fingerprint(cache, items[i].public_key.data);
        ticket **queue = &queues[fingerprint >> (64 - queue_bits)];
        tickets[i] = (ticket){*queue, i, fingerprint};
        *queue = &tickets[i];
    }

    const path_kernels *kernels = kernels_for(path);
    group pending = {0};
    for (size_t queue = 0; queue < queue_count && enough_memory; queue++)
        for (const ticket *turn = queues[queue]; turn; turn = turn->next) {
            const sion_mldsa_item *item = &items[turn->index];
            const expanded_key *key =
                key_for(&pending, cache, item->public_key.data, turn->fingerprint);
            if (!key) {
                enough_memory = false;
                break;
            }
            pending.candidates[pending.candidate_count++] =
                (candidate){item, key, &verdicts[turn->index]};
            if (pending.candidate_count == GROUP_SIZE) run_group(&pending, cache, kernels);
        }
    run_group(&pending, cache, kernels);

    free(queues);
    free(tickets);
    return enough_memory;
}
