/* ML-DSA-44's parameters, named as in FIPS 204, and what each SIMD path implements. */
#ifndef SION_MLDSA_SCHEME_H
#define SION_MLDSA_SCHEME_H

#include <string.h>

#include "batch.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "the ML-DSA kernels read bytes as little-endian words"
#endif

enum {
    Q = 8380417,
    N = 256,
    K = 4,
    L = 4,
    D = 13,
    TAU = 39,
    BETA = 78,
    OMEGA = 80,
    GAMMA1 = 1 << 17,
    GAMMA2 = (Q - 1) / 88,

    T1_BITS = 10,
    Z_BITS = 18,
    W1_BITS = 6,
    T1_BYTES = N * T1_BITS / 8,
    Z_BYTES = N * Z_BITS / 8,
    W1_BYTES = N * W1_BITS / 8,
    RHO_BYTES = 32,
    TR_BYTES = 64,
    MU_BYTES = 64,
    COMMITMENT_BYTES = 32,

    /* A public key is rho and t1. A signature is the commitment hash, z and the hints. */
    Z_OFFSET = COMMITMENT_BYTES,
    HINTS_OFFSET = Z_OFFSET + L * Z_BYTES,

    SIDE = 16,      /* a polynomial is handled as a square of coefficients: see ntt.h */
    GROUP_SIZE = 8, /* signatures verified together, which fills the widest Keccak */
};

_Static_assert(RHO_BYTES + K * T1_BYTES == SION_MLDSA_PUBLIC_KEY_BYTES, "public key layout");
_Static_assert(HINTS_OFFSET + OMEGA + K == SION_MLDSA_SIGNATURE_BYTES, "signature layout");

static inline void prefetch(const uint8_t *bytes, int length) {
    for (int i = 0; i < length; i += 64) __builtin_prefetch(bytes + i);
    __builtin_prefetch(bytes + length - 1);
}

/* All that verification derives from a public key alone. It is the same on every path. */
typedef struct {
    /* A, with -t1 * 2^D as one more column, in the NTT domain. The outer index is the line of
     * each entry's square, so that a product with it reads memory front to back. */
    _Alignas(64) int32_t matrix[SIDE][K][L + 1][SIDE];
    uint8_t encoded[SION_MLDSA_PUBLIC_KEY_BYTES];
    uint8_t tr[TR_BYTES];
} expanded_key;

/* A signature whose lengths and hint encoding have been found sound. */
typedef struct {
    const sion_mldsa_item *item;
    const expanded_key *key;
    bool *verdict;
} candidate;

/* Both take at most GROUP_SIZE at a time. */
typedef struct {
    void (*expand_keys)(expanded_key *const *keys, int count); /* from their `encoded` */
    void (*verify_group)(const candidate *group, int count);
} path_kernels;

extern const path_kernels sion_mldsa_portable, sion_mldsa_avx2, sion_mldsa_avx512,
    sion_mldsa_avx512_emulated;

/* A root of unity for each column of the square, between -Q/2 and Q/2, and the same over Q. */
typedef struct {
    _Alignas(64) int32_t value[SIDE];
    float ratio[SIDE];
} root_line;

/* For the NTT's outer and inner four layers. Each four form a binary tree of butterfly blocks,
 * indexed like a heap, from 1. */
typedef struct {
    root_line outer[SIDE], inner[SIDE];
} root_table;

extern root_table sion_mldsa_roots, sion_mldsa_inverse_roots;

/* Q, where GCC cannot see it: it would turn one multiplication into four shifts and sums. */
extern const uint32_t sion_mldsa_hidden_q;

#endif
