/* Keccak-f[1600] (FIPS 202) on KECCAK_LANES independent states, one in each lane of a vector. */

enum { KECCAK_WORDS = 25, KECCAK_ROUNDS = 24 };

typedef uint64_t keccak_lanes __attribute__((vector_size(8 * KECCAK_LANES)));

/* Word x + 5y of every state. */
typedef union {
    keccak_lanes vectors[KECCAK_WORDS];
    uint64_t words[KECCAK_WORDS][KECCAK_LANES];
} keccak_states;

static const uint64_t ROUND_CONSTANTS[KECCAK_ROUNDS] = {
    0x0000000000000001, 0x0000000000008082, 0x800000000000808a, 0x8000000080008000,
    0x000000000000808b, 0x0000000080000001, 0x8000000080008081, 0x8000000000008009,
    0x000000000000008a, 0x0000000000000088, 0x0000000080008009, 0x000000008000000a,
    0x000000008000808b, 0x800000000000008b, 0x8000000000008089, 0x8000000000008003,
    0x8000000000008002, 0x8000000000000080, 0x000000000000800a, 0x800000008000000a,
    0x8000000080008081, 0x8000000000008080, 0x0000000080000001, 0x8000000080008008,
};

static const int RHO_OFFSETS[5][5] = {
    {0, 1, 62, 28, 27}, {36, 44, 6, 55, 20}, {3, 10, 43, 25, 39},
    {41, 45, 15, 21, 8}, {18, 2, 61, 56, 14},
};

#define ROTATE(word, bits) ((word) << (bits) | (word) >> (-(bits) & 63))

/* A round, a plane of its output at a time so that few words are live: theta, rho and pi bring
 * five words in, and chi mixes them. It is a macro because it serves words and vectors alike. */
#define KECCAK_ROUND(type, to, from, constant)                                              \
    do {                                                                                    \
        type parity[5], theta[5], plane[5];                                                 \
        UNROLLED for (int x = 0; x < 5; x++)                                                \
            parity[x] = from[x] ^ from[x + 5] ^ from[x + 10] ^ from[x + 15] ^ from[x + 20]; \
        UNROLLED for (int x = 0; x < 5; x++)                                                \
            theta[x] = parity[(x + 4) % 5] ^ ROTATE(parity[(x + 1) % 5], 1);                \
        UNROLLED for (int y = 0; y < 5; y++) {                                              \
            UNROLLED for (int x = 0; x < 5; x++) {                                          \
                int source = (x + 3 * y) % 5;                                               \
                type word = from[source + 5 * x] ^ theta[source];                           \
                plane[x] = ROTATE(word, RHO_OFFSETS[x][source]);                            \
            }                                                                               \
            UNROLLED for (int x = 0; x < 5; x++)                                            \
                to[x + 5 * y] = plane[x] ^ (~plane[(x + 1) % 5] & plane[(x + 2) % 5]);      \
        }                                                                                   \
        to[0] ^= constant;                                                                  \
    } while (0)

OUT_OF_LINE void permute_all_lanes(keccak_states *states) {
    keccak_lanes even[KECCAK_WORDS], odd[KECCAK_WORDS];
    UNROLLED for (int i = 0; i < KECCAK_WORDS; i++) even[i] = states->vectors[i];
    for (int round = 0; round < KECCAK_ROUNDS; round += 2) {
        KECCAK_ROUND(keccak_lanes, odd, even, ROUND_CONSTANTS[round]);
        KECCAK_ROUND(keccak_lanes, even, odd, ROUND_CONSTANTS[round + 1]);
    }
    UNROLLED for (int i = 0; i < KECCAK_WORDS; i++) states->vectors[i] = even[i];
}

OUT_OF_LINE void permute_one_lane(keccak_states *states, int lane) {
    uint64_t even[KECCAK_WORDS], odd[KECCAK_WORDS];
    UNROLLED for (int i = 0; i < KECCAK_WORDS; i++) even[i] = states->words[i][lane];
    for (int round = 0; round < KECCAK_ROUNDS; round += 2) {
        KECCAK_ROUND(uint64_t, odd, even, ROUND_CONSTANTS[round]);
        KECCAK_ROUND(uint64_t, even, odd, ROUND_CONSTANTS[round + 1]);
    }
    UNROLLED for (int i = 0; i < KECCAK_WORDS; i++) states->words[i][lane] = even[i];
}

/* Permutes the states whose bits are set in `busy`, and perhaps the others. A lone state is
 * quicker in the integer registers. */
INLINE void permute(keccak_states *states, unsigned busy) {
    if (KECCAK_LANES > 1 && (busy & (busy - 1)))
        permute_all_lanes(states);
    else
        permute_one_lane(states, __builtin_ctz(busy));
}
