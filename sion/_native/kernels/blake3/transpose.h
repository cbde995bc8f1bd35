/* Between bytes in memory and `words`, which hold the same word of each of LANES inputs.
 *
 * A quad is four words. Shuffles within quads are cheap on every CPU, so a transposition first
 * moves whole quads into place and then turns each 4 x 4 square. */
#include <string.h>

#include "kernel.h"

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

typedef uint32_t words __attribute__((vector_size(4 * LANES)));

#if LANES == 1

INLINE void load_words(words *message, int count, const uint8_t *const *rows, size_t offset) {
    memcpy(message, rows[0] + offset, count * sizeof *message);
}

INLINE void store_digests(uint8_t *const *outs, const words value[8]) {
    memcpy(outs[0], value, DIGEST_BYTES);
}

#else

#define QUAD_OF(F, i) F(i), F((i + 1)), F((i + 2)), F((i + 3))
#if LANES == 4
#define EACH_LANE(F) QUAD_OF(F, 0)
#elif LANES == 8
#define EACH_LANE(F) QUAD_OF(F, 0), QUAD_OF(F, 4)
#else
#define EACH_LANE(F) QUAD_OF(F, 0), QUAD_OF(F, 4), QUAD_OF(F, 8), QUAD_OF(F, 12)
#endif

/* Lane i of the result is lane SOURCE(i) of `a` followed by `b`. */
#if defined(__clang__)
#define SHUFFLE(a, b, SOURCE) __builtin_shufflevector(a, b, EACH_LANE(SOURCE))
#else
#define SHUFFLE(a, b, SOURCE) __builtin_shuffle(a, b, (words){EACH_LANE(SOURCE)})
#endif

#define LOW_WORDS(i) (i / 4 * 4 + i % 4 / 2 + i % 2 * LANES)
#define HIGH_WORDS(i) (LOW_WORDS(i) + 2)
#define LOW_PAIRS(i) (i / 4 * 4 + i % 2 + i % 4 / 2 * LANES)
#define HIGH_PAIRS(i) (LOW_PAIRS(i) + 2)
#define EVEN_QUADS(i) (i / 4 * 8 + i % 4)
#define ODD_QUADS(i) (EVEN_QUADS(i) + 4)

INLINE void transpose_squares(words out[4], const words in[4]) {
    words low01 = SHUFFLE(in[0], in[1], LOW_WORDS), high01 = SHUFFLE(in[0], in[1], HIGH_WORDS);
    words low23 = SHUFFLE(in[2], in[3], LOW_WORDS), high23 = SHUFFLE(in[2], in[3], HIGH_WORDS);
    out[0] = SHUFFLE(low01, low23, LOW_PAIRS);
    out[1] = SHUFFLE(low01, low23, HIGH_PAIRS);
    out[2] = SHUFFLE(high01, high23, LOW_PAIRS);
    out[3] = SHUFFLE(high01, high23, HIGH_PAIRS);
}

INLINE words load_row(const uint8_t *row) {
    words loaded;
    memcpy(&loaded, row, sizeof loaded);
    return loaded;
}

#if LANES == 16
/* Eight words from each of two rows. */
INLINE words load_halves(const uint8_t *first, const uint8_t *second) {
    typedef uint32_t half __attribute__((vector_size(32)));
    half low, high;
    memcpy(&low, first, sizeof low);
    memcpy(&high, second, sizeof high);
#if __has_builtin(__builtin_shufflevector)
    return __builtin_shufflevector(low, high, EACH_LANE());
#else
    return load_row((const uint8_t *)(half[]){low, high});
#endif
}
#endif

/* The first two quads at `offset` of rows 0, 4, 8 and 12, as far as there are lanes. */
INLINE void load_quads(words *first, words *second, const uint8_t *const *rows, size_t offset) {
#if LANES == 4
    words low = load_row(rows[0] + offset), high = load_row(rows[0] + offset + sizeof low);
#elif LANES == 8
    words low = load_row(rows[0] + offset), high = load_row(rows[4] + offset);
#else
    words low = load_halves(rows[0] + offset, rows[4] + offset);
    words high = load_halves(rows[8] + offset, rows[12] + offset);
#endif
    *first = SHUFFLE(low, high, EVEN_QUADS);
    *second = SHUFFLE(low, high, ODD_QUADS);
}

/* `count` words, 8 or 16, from `offset` of each row. */
INLINE void load_words(words *message, int count, const uint8_t *const *rows, size_t offset) {
    UNROLLED for (int word = 0; word < count; word += 8) {
        words first[4], second[4];
        UNROLLED for (int row = 0; row < 4; row++)
            load_quads(&first[row], &second[row], rows + row, offset + 4 * word);
        transpose_squares(message + word, first);
        transpose_squares(message + word + 4, second);
    }
}

INLINE void store_digests(uint8_t *const *outs, const words value[8]) {
    words first[4], second[4];
    transpose_squares(first, value);
    transpose_squares(second, value + 4);
    UNROLLED for (int lane = 0; lane < LANES; lane++) {
        memcpy(outs[lane], (const uint8_t *)&first[lane % 4] + lane / 4 * 16, 16);
        memcpy(outs[lane] + 16, (const uint8_t *)&second[lane % 4] + lane / 4 * 16, 16);
    }
}

#endif
