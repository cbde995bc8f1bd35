/* SLH-DSA-SHA2-128f (FIPS 205). Nothing here allocates or keeps state, so any thread may call
 * that has 128 KB of stack to spare. */
#ifndef SION_SLHDSA_H
#define SION_SLHDSA_H

#include <stdbool.h>

#include "engine.h"

#pragma GCC visibility push(hidden)

enum {
    SLH_SEED_BYTES = 48,       /* SK.seed, SK.prf, PK.seed */
    SLH_SECRET_KEY_BYTES = 64, /* the seed, PK.root */
    SLH_PUBLIC_KEY_BYTES = 32, /* PK.seed, PK.root */
    SLH_RANDOMNESS_BYTES = 16,
    SLH_SIGNATURE_BYTES = 17088,
    SLH_CONTEXT_BYTES_MAX = 255,
};

/* A null context selects the standard's internal interface, which signs the bare message. */
typedef struct {
    const uint8_t *bytes, *context;
    size_t length;
    uint8_t context_length;
} slh_message;

/* The caller has checked the lengths of the key and the signature. */
typedef struct {
    const uint8_t *public_key, *signature;
    slh_message message;
    bool valid; /* the answer */
} slh_claim;

void slh_verify(const slh_engine *engine, slh_claim *claims, size_t count);

void slh_public_key(const slh_engine *engine, const uint8_t *seed, uint8_t *public_key);

/* Null randomness selects the deterministic variant. Returns false, and a signature of zeros, if
 * the key's PK.root does not follow from its seed. */
bool slh_sign(const slh_engine *engine, const uint8_t *secret_key, const slh_message *message,
              const uint8_t *randomness, uint8_t *signature);

#pragma GCC visibility pop

#endif
