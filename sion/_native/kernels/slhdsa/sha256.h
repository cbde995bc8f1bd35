/* SHA-256 of a stream of bytes, and the step between bytes and its big-endian words. */
#ifndef SION_SLHDSA_SHA256_H
#define SION_SLHDSA_SHA256_H

#include <string.h>

#include "engine.h"

#pragma GCC visibility push(hidden)

enum { SLH_BLOCK_BYTES = 64, SLH_DIGEST_BYTES = 32 };

/* Out of the kernels' sight, or compilers build each constant in a register instead of using it
 * straight from memory. */
extern _Alignas(16) const uint32_t slh_round_constants[64];

typedef struct {
    slh_state state;
    const slh_kernel *kernel;
    uint64_t length;
    uint8_t block[SLH_BLOCK_BYTES];
} slh_sha256;

slh_sha256 slh_sha256_begin(const slh_engine *engine);
void slh_sha256_add(slh_sha256 *hash, const uint8_t *bytes, size_t length);
void slh_sha256_finish(slh_sha256 *hash, uint8_t digest[SLH_DIGEST_BYTES]);

SLH_INLINE slh_quad slh_big_endian(slh_quad quad) {
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
    quad = quad << 16 | quad >> 16;
    quad = (quad & 0x00ff00ff) << 8 | (quad >> 8 & 0x00ff00ff);
#endif
    return quad;
}

SLH_INLINE slh_quad slh_read_quad(const uint8_t *bytes) {
    slh_quad quad;
    memcpy(&quad, bytes, sizeof quad);
    return slh_big_endian(quad);
}

SLH_INLINE void slh_write_quad(uint8_t *bytes, slh_quad quad) {
    quad = slh_big_endian(quad);
    memcpy(bytes, &quad, sizeof quad);
}

#pragma GCC visibility pop

#endif
