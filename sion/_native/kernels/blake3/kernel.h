/* What each SIMD path offers to the scheduler in hash.c. */
#ifndef SION_BLAKE3_KERNEL_H
#define SION_BLAKE3_KERNEL_H

#include <stddef.h>
#include <stdint.h>

#include "simd.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "the BLAKE3 kernels load words in the CPU's byte order, which must be little-endian"
#endif

enum { DIGEST_BYTES = 32, BLOCK_BYTES = 64, CHUNK_BYTES = 1024, LANES_MAX = 16 };
enum { CHUNK_START = 1, CHUNK_END = 2, PARENT = 4, ROOT = 8, KEYED_HASH = 16 };

/* Nodes of BLAKE3's tree, one for each lane. A node is a chunk, or a parent whose input is its
 * children's chaining values. */
typedef struct {
    const uint8_t *inputs[LANES_MAX];
    uint8_t *outs[LANES_MAX];
    uint32_t lengths[LANES_MAX];
    uint32_t counters_low[LANES_MAX], counters_high[LANES_MAX];
    uint32_t last_flags[LANES_MAX]; /* of the last block: CHUNK_END or PARENT, and perhaps ROOT */
} node_group;

/* Both functions read all of their inputs before they write, so the two may overlap. */
typedef struct {
    size_t lanes;
    /* The chaining value of each node. It takes as long as the longest of them. */
    void (*hash_nodes)(const uint8_t *key, const node_group *group);
    /* The digests of `lanes` inputs end to end, all of DIGEST_BYTES or all of BLOCK_BYTES. */
    void (*hash_blocks)(const uint8_t *key, const uint8_t *inputs, size_t length, uint8_t *out);
} blake3_kernel;

extern const blake3_kernel sion_blake3_scalar, sion_blake3_portable, sion_blake3_avx2,
    sion_blake3_avx512, sion_blake3_avx512_emulated;

/* An empty chunk still has one block. */
static inline uint32_t last_block_index(uint32_t length) {
    return (length - (length != 0)) / BLOCK_BYTES;
}

#endif
