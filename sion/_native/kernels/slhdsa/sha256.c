/* SHA-256 of a stream of bytes (FIPS 180-4). */
#include "sha256.h"

_Alignas(16) const uint32_t slh_round_constants[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
};

static const slh_state initial_state = {
    {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a},
    {0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19},
};

slh_sha256 slh_sha256_begin(const slh_engine *engine) {
    return (slh_sha256){.state = initial_state, .kernel = engine->narrow};
}

void slh_sha256_add(slh_sha256 *hash, const uint8_t *bytes, size_t length) {
    while (length > 0) {
        size_t held = hash->length % SLH_BLOCK_BYTES, taken;
        if (held == 0 && length >= SLH_BLOCK_BYTES) {
            taken = length - length % SLH_BLOCK_BYTES;
            hash->kernel->absorb(&hash->state, bytes, taken / SLH_BLOCK_BYTES);
        } else {
            taken = length < SLH_BLOCK_BYTES - held ? length : SLH_BLOCK_BYTES - held;
            memcpy(hash->block + held, bytes, taken);
            if (held + taken == SLH_BLOCK_BYTES) hash->kernel->absorb(&hash->state, hash->block, 1);
        }
        hash->length += taken;
        bytes += taken;
        length -= taken;
    }
}

void slh_sha256_finish(slh_sha256 *hash, uint8_t digest[SLH_DIGEST_BYTES]) {
    static const uint8_t padding[SLH_BLOCK_BYTES] = {0x80};
    uint8_t bits[8];
    for (size_t i = 0; i < sizeof bits; i++) bits[i] = hash->length * 8 >> (56 - 8 * i);
    slh_sha256_add(hash, padding, SLH_BLOCK_BYTES - (hash->length + sizeof bits) % SLH_BLOCK_BYTES);
    slh_sha256_add(hash, bits, sizeof bits);
    slh_write_quad(digest, hash->state.abcd);
    slh_write_quad(digest + sizeof(slh_quad), hash->state.efgh);
}
