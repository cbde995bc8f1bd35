/* Keys, signing and verification (FIPS 205, sections 9 and 10).
 *
 * While signing, branches and addresses depend only on what the signature makes public. Secrets
 * are held on the stack alone, which is wiped before returning. */
#include "scheme.h"

#define NOINLINE __attribute__((noinline))

enum {
    PRF_KEY_OFFSET = SLH_NODE_BYTES,
    PUBLIC_KEY_OFFSET = 2 * SLH_NODE_BYTES,
    /* Signing goes about 75 KB deep, most of it wots.c's chain_set. */
    SIGNING_STACK_BYTES = 96 * 1024,
};

static bool is_root_of(const uint8_t *public_key, slh_node root) {
    uint8_t bytes[SLH_NODE_BYTES];
    slh_write_quad(bytes, root);
    return memcmp(bytes, public_key + SLH_NODE_BYTES, sizeof bytes) == 0;
}

static void verify_batch(const slh_engine *engine, slh_claim *claims, size_t count) {
    slh_state seeded[BATCH_MAX];
    slh_choice choices[BATCH_MAX];
    const uint8_t *signatures[BATCH_MAX];
    slh_node nodes[BATCH_MAX];
    for (size_t i = 0; i < count; i++) {
        const slh_claim *claim = &claims[i];
        signatures[i] = claim->signature;
        seeded[i] = slh_seeded_state(engine, claim->public_key);
        choices[i] =
            slh_choose(engine, &seeded[i], claim->public_key, claim->signature, &claim->message);
    }
    slh_fors_recover(engine, choices, count, signatures, nodes);
    slh_hypertree_recover(engine, choices, count, signatures, nodes);
    for (size_t i = 0; i < count; i++) claims[i].valid = is_root_of(claims[i].public_key, nodes[i]);
}

void slh_verify(const slh_engine *engine, slh_claim *claims, size_t count) {
    for (size_t done = 0; done < count; done += BATCH_MAX)
        verify_batch(engine, claims + done, count - done < BATCH_MAX ? count - done : BATCH_MAX);
}

/* Overwrites the frames of the call that has just returned. Wiping named buffers would miss the
 * registers that the kernels spill. */
static NOINLINE void wipe_stack(void) {
    uint8_t frames[SIGNING_STACK_BYTES];
    memset(frames, 0, sizeof frames);
    __asm__ volatile("" : : "r"(frames) : "memory");
}

static NOINLINE void derive_public_key(const slh_engine *engine, const uint8_t *seed,
                                       uint8_t *public_key) {
    memcpy(public_key, seed + PUBLIC_KEY_OFFSET, SLH_NODE_BYTES);
    slh_state seeded = slh_seeded_state(engine, public_key);
    slh_node secret_seed = slh_read_quad(seed);
    slh_write_quad(public_key + SLH_NODE_BYTES, slh_hypertree_root(engine, &secret_seed, &seeded));
}

void slh_public_key(const slh_engine *engine, const uint8_t *seed, uint8_t *public_key) {
    derive_public_key(engine, seed, public_key);
    wipe_stack();
}

static NOINLINE bool write_signature(const slh_engine *engine, const uint8_t *secret_key,
                                     const slh_message *message, const uint8_t *randomness,
                                     uint8_t *signature) {
    const uint8_t *public_key = secret_key + PUBLIC_KEY_OFFSET;
    slh_randomizer(engine, secret_key + PRF_KEY_OFFSET, randomness ? randomness : public_key,
                   message, signature);
    slh_state seeded = slh_seeded_state(engine, public_key);
    slh_choice choice = slh_choose(engine, &seeded, public_key, signature, message);
    slh_node secret_seed = slh_read_quad(secret_key);
    slh_node fors_key = slh_fors_sign(engine, &secret_seed, &choice, signature);
    slh_node root = slh_hypertree_sign(engine, &secret_seed, choice.pair, fors_key, signature);
    return is_root_of(public_key, root);
}

bool slh_sign(const slh_engine *engine, const uint8_t *secret_key, const slh_message *message,
              const uint8_t *randomness, uint8_t *signature) {
    bool sound = write_signature(engine, secret_key, message, randomness, signature);
    wipe_stack();
    if (!sound) memset(signature, 0, SLH_SIGNATURE_BYTES);
    return sound;
}
