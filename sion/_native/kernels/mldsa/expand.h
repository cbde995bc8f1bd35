/* The half of verification that depends on the public key alone. */

enum {
    BLOCK_CANDIDATES = SHAKE128_RATE / 3,
    BLOCK_CANDIDATES_PADDED = 64, /* whole vectors on every path */
    MATRIX_LINE_STRIDE = K * (L + 1) * SIDE,
};

_Static_assert(K * L % KECCAK_LANES == 0, "the matrix fills every lane");

typedef struct {
    _Alignas(64) int32_t at[N + BLOCK_CANDIDATES_PADDED];
    int count;
} uniform_samples;

/* Algorithm 30, for one block of SHAKE128, which zeros follow. Nineteen blocks in twenty have
 * nothing to reject, so the candidates are stored first and sifted only if need be. */
INLINE void sample_uniform(uniform_samples *samples, const uint8_t *block) {
    int32_t *fresh = samples->at + samples->count;
    ints headroom = {0};
    UNROLLED for (int i = 0; i < BLOCK_CANDIDATES; i += LANES) {
        ints candidates = LOAD_FIELDS(block + 3 * i, 24) & 0x7fffff;
        headroom |= Q - 1 - candidates;
        store(fresh + i, candidates);
    }
    int kept = BLOCK_CANDIDATES;
    if (any_negative(headroom)) {
        kept = 0;
        for (int i = 0; i < BLOCK_CANDIDATES; i++) {
            int32_t value = fresh[kept] = fresh[i];
            kept += value < Q;
        }
    }
    samples->count += kept;
}

OUT_OF_LINE void store_matrix_entry(expanded_key *key, int entry, const uniform_samples *samples) {
    int32_t *square = (int32_t *)key->matrix + (entry / L * (L + 1) + entry % L) * SIDE;
    for (int column = 0; column < SIDE; column += LANES) {
        ints lines[SIDE];
        load_strip(lines, samples->at, column);
        store_strip_transposed(square, MATRIX_LINE_STRIDE, lines, column);
    }
}

/* Algorithm 32, for KECCAK_LANES entries of A from the `first`, counted row by row. */
OUT_OF_LINE void expand_matrix_entries(expanded_key *key, int first) {
    keccak_states states = {0};
    uniform_samples samples[KECCAK_LANES];
    uint8_t blocks[KECCAK_LANES][4 * BLOCK_CANDIDATES_PADDED] = {0};
    uint8_t seed[RHO_BYTES + 2];
    memcpy(seed, key->encoded, RHO_BYTES);
    for (int lane = 0; lane < KECCAK_LANES; lane++) {
        seed[RHO_BYTES] = (first + lane) % L;
        seed[RHO_BYTES + 1] = (first + lane) / L;
        seed_lane(&states, lane, SHAKE128_RATE, seed, sizeof seed);
        samples[lane].count = 0;
    }
    for (unsigned busy = (1u << KECCAK_LANES) - 1; busy;) {
        permute(&states, busy);
        for (int lane = 0; lane < KECCAK_LANES; lane++)
            read_lane(blocks[lane], &states, lane, SHAKE128_RATE);
        for (int lane = 0; lane < KECCAK_LANES; lane++) {
            if (samples[lane].count < N) sample_uniform(&samples[lane], blocks[lane]);
            if (samples[lane].count >= N) busy &= ~(1u << lane);
        }
    }
    for (int lane = 0; lane < KECCAK_LANES; lane++)
        store_matrix_entry(key, first + lane, &samples[lane]);
}

/* Algorithm 23, and the matrix's last column. */
OUT_OF_LINE void expand_t1(expanded_key *key) {
    uint8_t packed[K * T1_BYTES + sizeof(ints)] = {0};
    memcpy(packed, key->encoded + RHO_BYTES, K * T1_BYTES);
    for (int row = 0; row < K; row++) {
        polynomial t1;
        for (int i = 0; i < N; i += LANES) {
            ints fields = LOAD_FIELDS(packed + (row * N + i) * T1_BITS / 8, T1_BITS);
            store(t1.at + i, -((fields & ((1 << T1_BITS) - 1)) << D));
        }
        ntt(&t1);
        for (int i = 0; i < N; i += LANES)
            store(&key->matrix[i / SIDE][row][L][i % SIDE], load(t1.at + i));
    }
}

static void expand_keys(expanded_key *const *keys, int count) {
    hash_job jobs[GROUP_SIZE];
    for (int i = 0; i < count; i++) {
        expanded_key *key = keys[i];
        for (int first = 0; first < K * L; first += KECCAK_LANES) expand_matrix_entries(key, first);
        expand_t1(key);
        jobs[i] = (hash_job){.body = {key->encoded, sizeof key->encoded}, .digest = key->tr};
    }
    shake256_many(jobs, count, TR_BYTES);
}
