/* Eight lanes. AVX2 cannot rotate, but one shuffle does it for whole bytes. */
#include <string.h>

#include "kernel.h"

#if SION_X86
#include <immintrin.h>

SION_TARGET_BEGIN(SION_TARGET_AVX2)

static inline __m256i rotate_bytes(__m256i value, int bytes) {
    int order = bytes == 1 ? 0x00030201 : 0x01000302, step = 0x04040404;
    __m128i quad = _mm_setr_epi32(order, order + step, order + 2 * step, order + 3 * step);
    return _mm256_shuffle_epi8(value, _mm256_set_m128i(quad, quad));
}

#define ROTATE_BYTES(value, bytes) (words) rotate_bytes((__m256i)(value), bytes)
/* Short of registers, compilers finish one G before they start the next, which is slower. */
#define KEEP_ORDER(value) __asm__ volatile("" : "+x"(value))
#define LANES 8
#define KERNEL sion_blake3_avx2
#include "lanes.h"
SION_TARGET_END
#endif
