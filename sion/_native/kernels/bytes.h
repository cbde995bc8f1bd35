/* Numbers in byte strings, at any alignment and on any byte order. */
#ifndef SION_BYTES_H
#define SION_BYTES_H

#include <stdint.h>
#include <string.h>

static inline uint64_t sion_little(uint64_t value) {
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    return __builtin_bswap64(value);
#else
    return value;
#endif
}

/* `width` is 1 to 8 bytes. */
static inline uint64_t sion_load(const uint8_t *from, int width) {
    uint64_t value = 0;
    memcpy(&value, from, width);
    return sion_little(value);
}

static inline void sion_store(uint8_t *to, uint64_t value, int width) {
    value = sion_little(value);
    memcpy(to, &value, width);
}

static inline uint64_t sion_load_big(const uint8_t *from, int width) {
    return __builtin_bswap64(sion_load(from, width)) >> (64 - 8 * width);
}

static inline void sion_store_big(uint8_t *to, uint64_t value, int width) {
    sion_store(to, __builtin_bswap64(value << (64 - 8 * width)), width);
}

/* Without the empty statement, GCC drops a call to a function that only prefetches. */
static inline void sion_prefetch(const void *address) {
    __builtin_prefetch(address);
    __asm__ volatile("");
}

/* Both halves of a 128-bit product folded together: the mixing step of the hash tables. */
static inline uint64_t sion_mix(uint64_t a, uint64_t b) {
#ifdef __SIZEOF_INT128__
    unsigned __int128 product = (unsigned __int128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
#else
    return (a * b) ^ ((a >> 32) * (b >> 32) + (((a >> 32) * (uint32_t)b) >> 32));
#endif
}

#endif
