/* Vectors of LANES 32-bit values (4, 8 or 16), and moving data into and around them. */

#define INLINE static inline __attribute__((always_inline))
#define OUT_OF_LINE static __attribute__((noinline))
#if defined(__clang__)
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 32")
#endif

typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t uints __attribute__((vector_size(4 * LANES)));
typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t ints_in_memory __attribute__((vector_size(4 * LANES), aligned(1), may_alias));

/* formula(lane, argument) for each lane, as a list. */
#define FOUR_LANES(formula, first, argument)                \
    formula(first, argument), formula(first + 1, argument), \
        formula(first + 2, argument), formula(first + 3, argument)
#define EIGHT_LANES(formula, first, argument) \
    FOUR_LANES(formula, first, argument), FOUR_LANES(formula, first + 4, argument)
#if LANES == 4
#define EACH_LANE(formula, argument) FOUR_LANES(formula, 0, argument)
#elif LANES == 8
#define EACH_LANE(formula, argument) EIGHT_LANES(formula, 0, argument)
#else
#define EACH_LANE(formula, argument) \
    EIGHT_LANES(formula, 0, argument), EIGHT_LANES(formula, 8, argument)
#endif

/* Each lane takes the element of `a` followed by `b` that the formula names. */
#if defined(__clang__)
#define SHUFFLE(a, b, formula, argument) __builtin_shufflevector(a, b, EACH_LANE(formula, argument))
#else
#define SHUFFLE(a, b, formula, argument) \
    __builtin_shuffle(a, b, (ints){EACH_LANE(formula, argument)})
#endif

INLINE ints load(const void *from) { return *(const ints_in_memory *)from; }
INLINE void store(void *to, ints value) { *(ints_in_memory *)to = value; }

INLINE uint64_t load_word(const void *from) {
    uint64_t word;
    memcpy(&word, from, sizeof word);
    return word;
}

INLINE bool any_negative(ints values) {
    uint64_t pairs[LANES / 2], merged = 0;
    store(pairs, values);
    UNROLLED for (int i = 0; i < LANES / 2; i++) merged |= pairs[i];
    return merged & 0x8000000080000000u;
}

/* LANES fields of `bits` bits each, in the low bits of their lanes with rubbish above them.
 * It reads a whole vector, which is more than the fields take. */
#define FIELD_WORD(lane, bits) ((lane) * (bits) / 32)
#define FIELD_NEXT_WORD(lane, bits) (FIELD_WORD(lane, bits) + 1)
#define FIELD_SHIFT(lane, bits) ((lane) * (bits) % 32)
#define LOAD_FIELDS(from, bits)                                        \
    join_fields(SHUFFLE(load(from), load(from), FIELD_WORD, bits),      \
                SHUFFLE(load(from), load(from), FIELD_NEXT_WORD, bits), \
                (uints){EACH_LANE(FIELD_SHIFT, bits)})

INLINE ints join_fields(ints low, ints high, uints shifts) {
    return (ints)((uints)low >> shifts | (uints)high << 1 << (31 - shifts));
}

/* Interleave the low (0) or high (1) halves of two vectors: single values within each quad of
 * lanes, or whole quads. Both are one instruction on every path. */
#define ZIP_IN_QUADS(lane, half) \
    ((lane) % 2 * LANES + (lane) / 4 * 4 + (half) * 2 + (lane) % 4 / 2)
#define ZIP_QUADS(lane, half) \
    ((lane) / 4 % 2 * LANES + (half) * LANES / 2 + (lane) / 8 * 4 + (lane) % 4)

/* Transposes LANES vectors. Zipping 2^n things n times over transposes them: first the values
 * in each quad, then the quads. */
INLINE void transpose(ints *lines) {
    ints zipped[LANES];
    UNROLLED for (int round = 0; round < 2; round++) {
        UNROLLED for (int i = 0; i < LANES; i += 2) {
            int from = i / 4 * 4 + i % 4 / 2;
            zipped[i] = SHUFFLE(lines[from], lines[from + 2], ZIP_IN_QUADS, 0);
            zipped[i + 1] = SHUFFLE(lines[from], lines[from + 2], ZIP_IN_QUADS, 1);
        }
        UNROLLED for (int i = 0; i < LANES; i++) lines[i] = zipped[i];
    }
    UNROLLED for (int round = 0; round < LANES / 8; round++) {
        UNROLLED for (int from = 0; from < LANES / 2; from++) {
            int i = from / 4 * 8 + from % 4;
            zipped[i] = SHUFFLE(lines[from], lines[from + LANES / 2], ZIP_QUADS, 0);
            zipped[i + 4] = SHUFFLE(lines[from], lines[from + LANES / 2], ZIP_QUADS, 1);
        }
        UNROLLED for (int i = 0; i < LANES; i++) lines[i] = zipped[i];
    }
}
