/* WOTS+ (FIPS 205, section 5). The chains of all the key pairs in a call are sorted by length, so
 * that those which share a register end together. The lengths come from the signed node, which
 * anyone can compute from the signature, so they are no secret. */
#include "scheme.h"

enum { MESSAGE_DIGITS = 32 };

/* Each value moves along its chain in place. */
typedef struct {
    slh_node values[BATCH_MAX][WOTS_CHAINS];
    uint8_t from[BATCH_MAX][WOTS_CHAINS], to[BATCH_MAX][WOTS_CHAINS];
    slh_site sites[BATCH_MAX];
    slh_job jobs[BATCH_MAX * WOTS_CHAINS];
    const slh_key_pair *pairs;
    size_t count;
} chain_set;

/* Chains run their whole length unless the caller then changes `from` or `to`. */
static void begin(chain_set *set, const slh_key_pair *pairs, size_t count) {
    set->pairs = pairs;
    set->count = count;
    memset(set->from, 0, count * WOTS_CHAINS);
    memset(set->to, WOTS_STEPS, count * WOTS_CHAINS);
}

static void set_address_type(chain_set *set, address_type type) {
    for (size_t i = 0; i < set->count; i++) set->sites[i] = slh_site_of(set->pairs[i], type);
}

static void write_digits(slh_node message, uint8_t digits[WOTS_CHAINS]) {
    unsigned checksum = 0;
    SLH_UNROLL
    for (int i = 0; i < MESSAGE_DIGITS; i++) {
        digits[i] = message[i / 8] >> (28 - i % 8 * 4) & 15;
        checksum += WOTS_STEPS - digits[i];
    }
    for (int i = WOTS_CHAINS - 1; i >= MESSAGE_DIGITS; i--, checksum >>= 4)
        digits[i] = checksum & 15;
}

static void derive_secrets(const slh_engine *engine, chain_set *set, const slh_node *secret_seed) {
    set_address_type(set, WOTS_PRF);
    slh_job *job = set->jobs;
    for (size_t i = 0; i < set->count; i++)
        for (unsigned chain = 0; chain < WOTS_CHAINS; chain++)
            *job++ = (slh_job){&set->sites[i], secret_seed, &set->values[i][chain],
                               .position = chain, .steps = 1};
    slh_chain(engine, set->jobs, set->count * WOTS_CHAINS);
}

static void walk(const slh_engine *engine, chain_set *set) {
    unsigned tally[WOTS_STEPS + 1] = {0}, next[WOTS_STEPS + 1] = {0};
    for (size_t i = 0; i < set->count; i++)
        for (unsigned chain = 0; chain < WOTS_CHAINS; chain++)
            tally[set->to[i][chain] - set->from[i][chain]]++;
    for (unsigned steps = WOTS_STEPS; steps > 0; steps--)
        next[steps - 1] = next[steps] + tally[steps];
    size_t moving = next[0];

    set_address_type(set, WOTS_HASH);
    for (size_t i = 0; i < set->count; i++) {
        for (unsigned chain = 0; chain < WOTS_CHAINS; chain++) {
            unsigned from = set->from[i][chain], steps = set->to[i][chain] - from;
            slh_node *value = &set->values[i][chain];
            set->jobs[next[steps]++] = (slh_job){&set->sites[i], value, value, chain, from, steps};
        }
    }
    slh_chain(engine, set->jobs, moving);
}

static void hash_ends(const slh_engine *engine, chain_set *set, slh_node *public_keys) {
    set_address_type(set, WOTS_PK);
    for (size_t i = 0; i < set->count; i++)
        set->jobs[i] = (slh_job){&set->sites[i], set->values[i], .output = &public_keys[i]};
    slh_hash(engine, set->jobs, set->count, WOTS_CHAINS);
}

void slh_wots_public_keys(const slh_engine *engine, const slh_node *secret_seed,
                          const slh_key_pair *pairs, size_t count, slh_node *public_keys) {
    chain_set set;
    begin(&set, pairs, count);
    derive_secrets(engine, &set, secret_seed);
    walk(engine, &set);
    hash_ends(engine, &set, public_keys);
}

void slh_wots_sign(const slh_engine *engine, const slh_node *secret_seed, const slh_key_pair *pairs,
                   size_t count, const slh_node *messages, uint8_t *const *signatures) {
    chain_set set;
    begin(&set, pairs, count);
    for (size_t i = 0; i < count; i++) write_digits(messages[i], set.to[i]);
    derive_secrets(engine, &set, secret_seed);
    walk(engine, &set);
    for (size_t i = 0; i < count; i++)
        for (unsigned chain = 0; chain < WOTS_CHAINS; chain++)
            slh_write_quad(signatures[i] + chain * SLH_NODE_BYTES, set.values[i][chain]);
}

void slh_wots_recover(const slh_engine *engine, const slh_key_pair *pairs, size_t count,
                      const uint8_t *const *signatures, slh_node *messages) {
    chain_set set;
    begin(&set, pairs, count);
    for (size_t i = 0; i < count; i++) {
        write_digits(messages[i], set.from[i]);
        for (unsigned chain = 0; chain < WOTS_CHAINS; chain++)
            set.values[i][chain] = slh_read_quad(signatures[i] + chain * SLH_NODE_BYTES);
    }
    walk(engine, &set);
    hash_ends(engine, &set, messages);
}
