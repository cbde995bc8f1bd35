/* The hashes over bytes: PK.seed's block, PRF_msg and H_msg (FIPS 205, section 11.2.1). */
#include "scheme.h"

/* The parts of H_msg's output. */
enum { LEAVES_BYTES = 25, TREE_BYTES = 8 };

slh_state slh_seeded_state(const slh_engine *engine, const uint8_t *public_seed) {
    uint8_t block[SLH_BLOCK_BYTES] = {0};
    memcpy(block, public_seed, SLH_NODE_BYTES);
    slh_sha256 hash = slh_sha256_begin(engine);
    slh_sha256_add(&hash, block, sizeof block);
    return hash.state;
}

static void add_message(slh_sha256 *hash, const slh_message *message) {
    if (message->context) {
        const uint8_t pure_header[] = {0, message->context_length};
        slh_sha256_add(hash, pure_header, sizeof pure_header);
        slh_sha256_add(hash, message->context, message->context_length);
    }
    slh_sha256_add(hash, message->bytes, message->length);
}

static slh_sha256 begin_hmac_pass(const slh_engine *engine, const uint8_t *key, uint8_t pad) {
    uint8_t block[SLH_BLOCK_BYTES];
    memset(block, pad, sizeof block);
    for (size_t i = 0; i < SLH_NODE_BYTES; i++) block[i] ^= key[i];
    slh_sha256 hash = slh_sha256_begin(engine);
    slh_sha256_add(&hash, block, sizeof block);
    return hash;
}

void slh_randomizer(const slh_engine *engine, const uint8_t *prf_key, const uint8_t *randomness,
                    const slh_message *message, uint8_t *randomizer) {
    uint8_t digest[SLH_DIGEST_BYTES];
    slh_sha256 inner = begin_hmac_pass(engine, prf_key, 0x36);
    slh_sha256_add(&inner, randomness, SLH_RANDOMNESS_BYTES);
    add_message(&inner, message);
    slh_sha256_finish(&inner, digest);

    slh_sha256 outer = begin_hmac_pass(engine, prf_key, 0x5c);
    slh_sha256_add(&outer, digest, sizeof digest);
    slh_sha256_finish(&outer, digest);
    memcpy(randomizer, digest, SLH_NODE_BYTES);
}

static void digest_message(const slh_engine *engine, const uint8_t *public_key,
                           const uint8_t *randomizer, const slh_message *message,
                           uint8_t digest[2 * SLH_DIGEST_BYTES]) {
    slh_sha256 inner = slh_sha256_begin(engine);
    slh_sha256_add(&inner, randomizer, SLH_NODE_BYTES);
    slh_sha256_add(&inner, public_key, SLH_PUBLIC_KEY_BYTES);
    add_message(&inner, message);
    slh_sha256_finish(&inner, digest);

    slh_sha256 mgf1_seed = slh_sha256_begin(engine);
    slh_sha256_add(&mgf1_seed, randomizer, SLH_NODE_BYTES);
    slh_sha256_add(&mgf1_seed, public_key, SLH_NODE_BYTES);
    slh_sha256_add(&mgf1_seed, digest, SLH_DIGEST_BYTES);
    for (uint8_t half = 0; half < 2; half++) {
        const uint8_t counter[] = {0, 0, 0, half};
        slh_sha256 mask = mgf1_seed;
        slh_sha256_add(&mask, counter, sizeof counter);
        slh_sha256_finish(&mask, digest + half * SLH_DIGEST_BYTES);
    }
}

slh_choice slh_choose(const slh_engine *engine, const slh_state *seeded, const uint8_t *public_key,
                      const uint8_t *randomizer, const slh_message *message) {
    uint8_t digest[2 * SLH_DIGEST_BYTES];
    digest_message(engine, public_key, randomizer, message, digest);

    slh_choice choice = {.pair.seeded = seeded};
    for (unsigned tree = 0; tree < FORS_TREES; tree++) {
        unsigned bit = tree * FORS_HEIGHT, window = digest[bit / 8] << 8 | digest[bit / 8 + 1];
        choice.leaves[tree] = (window >> (16 - FORS_HEIGHT - bit % 8)) % FORS_LEAVES;
    }
    for (size_t i = 0; i < TREE_BYTES; i++)
        choice.pair.tree = choice.pair.tree << 8 | digest[LEAVES_BYTES + i];
    choice.pair.tree %= UINT64_C(1) << (LAYERS - 1) * XMSS_HEIGHT;
    choice.pair.leaf = digest[LEAVES_BYTES + TREE_BYTES] % XMSS_LEAVES;
    return choice;
}
