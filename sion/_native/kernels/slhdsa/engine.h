/* The hashing under SLH-DSA-SHA2-128f (FIPS 205, section 11.2.1), as lists of independent jobs.
 *
 * PRF, F, H and T are one function: the first 16 bytes of the SHA-256 of a block that holds
 * PK.seed, a 22-byte address, and some 16-byte nodes. What follows the first block is, in words:
 *
 *     0 to 3   layer, tree, type and key pair: a `slh_site`, which many jobs share
 *     4        position << 16
 *     5        index << 16 | the first two bytes of the first node
 *     6 on     the rest of the nodes, each word made of halves of two of theirs
 *
 * Nodes stay in SHA-256's own words from the moment they are read to when they are written. */
#ifndef SION_SLHDSA_ENGINE_H
#define SION_SLHDSA_ENGINE_H

#include <stddef.h>
#include <stdint.h>

#include "simd.h"

#pragma GCC visibility push(hidden)

#define SLH_INLINE static inline __attribute__((always_inline))

/* Given a count, clang unrolls before inlining has told it how long the loop is. */
#if !defined(SLH_UNROLL) && defined(__clang__)
#define SLH_UNROLL _Pragma("clang loop unroll(full)")
#elif !defined(SLH_UNROLL)
#define SLH_UNROLL _Pragma("GCC unroll 64")
#endif

enum { SLH_NODE_BYTES = 16 };

/* Four words: a node, half of a SHA-256 state, or a quarter of a block. */
typedef uint32_t slh_quad __attribute__((vector_size(16)));
typedef slh_quad slh_node;

typedef struct {
    slh_quad abcd, efgh;
} slh_state;

typedef struct {
    slh_state seeded; /* SHA-256 after the block of PK.seed */
    slh_quad address;
} slh_site;

/* A job's output may be its own input, but no other job's. */
typedef struct {
    const slh_site *site;
    const slh_node *input;
    slh_node *output;
    uint16_t position; /* the chain's number, or the height in a tree */
    uint16_t index;    /* the first step along the chain, or the place in a tree's level */
    uint16_t steps;    /* of a chain */
} slh_job;

typedef struct {
    size_t lanes;
    /* Hashes `nodes` consecutive nodes for each job. */
    void (*hash)(const slh_job *jobs, size_t count, size_t nodes);
    /* Applies F `steps` times for each job. Jobs come longest first, and none has no steps. */
    void (*chain)(const slh_job *jobs, size_t count);
    /* Plain SHA-256 over whole blocks, in the kernels that can be an engine's `narrow`. */
    void (*absorb)(slh_state *state, const uint8_t *bytes, size_t blocks);
} slh_kernel;

/* Jobs go to `wide` a register at a time. Those left over go to `narrow`, which pays nothing for
 * empty lanes, unless there are at least `wide_jobs_min` of them. */
typedef struct {
    const slh_kernel *wide, *narrow;
    size_t wide_jobs_min;
} slh_engine;

extern const slh_kernel slh_scalar, slh_portable, slh_avx2, slh_sha_ni, slh_avx512,
    slh_avx512_emulated;

/* Asks the CPU what it has, which is slow in a virtual machine: keep the result. */
slh_engine slh_engine_for(sion_path path);

void slh_hash(const slh_engine *engine, const slh_job *jobs, size_t count, size_t nodes);
void slh_chain(const slh_engine *engine, const slh_job *jobs, size_t count);

/* The address and the nodes take `nodes` + 2 quads, and the padding fits in the last of them. */
SLH_INLINE size_t slh_hash_blocks(size_t nodes) { return (nodes + 2 + 3) / 4; }

SLH_INLINE uint32_t slh_hash_bits(size_t nodes) { return 8 * (64 + 22 + SLH_NODE_BYTES * nodes); }

#pragma GCC visibility pop

#endif
