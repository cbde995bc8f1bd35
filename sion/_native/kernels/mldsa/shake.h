/* SHAKE128 and SHAKE256 (FIPS 202) of several inputs at once, one in each Keccak lane. */

enum { SHAKE128_RATE = 168, SHAKE256_RATE = 136, SHAKE_SUFFIX = 0x1f, SHAKE_LAST_BIT = 0x80 };

/* The input is `head` followed by `body`, so that a long message need not be copied. */
typedef struct {
    sion_mldsa_bytes head, body;
    uint8_t *digest;
} hash_job;

INLINE int lanes_for(int count) { return count < KECCAK_LANES ? count : KECCAK_LANES; }

INLINE void xor_into_lane(keccak_states *states, int lane, const uint8_t *bytes, int length) {
    UNROLLED for (int i = 0; i < length / 8; i++)
        states->words[i][lane] ^= load_word(bytes + 8 * i);
}

INLINE void read_lane(uint8_t *bytes, const keccak_states *states, int lane, int length) {
    for (int i = 0; i < length / 8; i++) memcpy(bytes + 8 * i, &states->words[i][lane], 8);
}

/* Absorbs and pads a seed shorter than the rate. Each `permute` then gives a block of output. */
INLINE void seed_lane(keccak_states *states, int lane, int rate, const uint8_t *seed, int length) {
    uint64_t last = 0;
    memcpy(&last, seed + length / 8 * 8, length % 8);
    xor_into_lane(states, lane, seed, length);
    states->words[length / 8][lane] ^= last | (uint64_t)SHAKE_SUFFIX << length % 8 * 8;
    states->words[rate / 8 - 1][lane] ^= (uint64_t)SHAKE_LAST_BIT << 56;
}

/* Moves as much of `part` as there is room for, and says how much that was. */
INLINE size_t take_bytes(uint8_t *to, size_t room, sion_mldsa_bytes *part) {
    size_t length = part->length < room ? part->length : room;
    if (length == 0) return 0;
    memcpy(to, part->data, length);
    *part = (sion_mldsa_bytes){part->data + length, part->length - length};
    return length;
}

/* Consumes a block of the job's input, and says whether it was the last, padded one. */
INLINE bool absorb_block(keccak_states *states, int lane, hash_job *job) {
    if (job->head.length == 0 && job->body.length >= SHAKE256_RATE) {
        xor_into_lane(states, lane, job->body.data, SHAKE256_RATE);
        job->body.data += SHAKE256_RATE;
        job->body.length -= SHAKE256_RATE;
        return false;
    }
    uint8_t block[SHAKE256_RATE] = {0};
    size_t filled = take_bytes(block, SHAKE256_RATE, &job->head);
    filled += take_bytes(block + filled, SHAKE256_RATE - filled, &job->body);
    bool last = filled < SHAKE256_RATE;
    if (last) {
        block[filled] = SHAKE_SUFFIX;
        block[SHAKE256_RATE - 1] |= SHAKE_LAST_BIT;
    }
    xor_into_lane(states, lane, block, SHAKE256_RATE);
    return last;
}

/* Uses the jobs up. `digest_bytes` is a multiple of 8, and at most the rate. */
OUT_OF_LINE void shake256_many(hash_job *jobs, int count, int digest_bytes) {
    for (int first = 0; first < count; first += KECCAK_LANES) {
        keccak_states states = {0};
        int lanes = lanes_for(count - first);
        for (unsigned busy = (1u << lanes) - 1; busy;) {
            unsigned ending = 0;
            for (int lane = 0; lane < lanes; lane++)
                if (busy >> lane & 1 && absorb_block(&states, lane, &jobs[first + lane]))
                    ending |= 1u << lane;
            permute(&states, busy);
            for (int lane = 0; lane < lanes; lane++)
                if (ending >> lane & 1)
                    read_lane(jobs[first + lane].digest, &states, lane, digest_bytes);
            busy &= ~ending;
        }
    }
}
