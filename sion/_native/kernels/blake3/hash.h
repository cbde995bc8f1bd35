/* Keyed BLAKE3 of many inputs at once. Keys and digests are 32 bytes. */
#ifndef SION_BLAKE3_HASH_H
#define SION_BLAKE3_HASH_H

#include <stddef.h>
#include <stdint.h>

#include "simd.h"

/* Hashes inputs of any mix of lengths, and reads nothing outside them. */
void sion_blake3_many(sion_path path, const uint8_t *key, const uint8_t *const *inputs,
                      const uint32_t *lengths, size_t count, uint8_t *out);

/* Hashes inputs of one length that lie end to end. `out` may be `inputs` if `length` >= 32. */
void sion_blake3_packed(sion_path path, const uint8_t *key, const uint8_t *inputs, size_t length,
                        size_t count, uint8_t *out);

#endif
