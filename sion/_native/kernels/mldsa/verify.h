/* FIPS 204's Algorithms 3 and 8 for a group of signatures. The hashes run across the group, a
 * signature in each Keccak lane; the arithmetic runs along each polynomial.
 *
 * This is the source of every path, which defines LANES and KECCAK_LANES and includes it. */
#include "vector.h"

#include "keccak.h"
#include "ntt.h"
#include "shake.h"

#include "expand.h"

typedef struct {
    int8_t at[N];
    uint64_t signs;
    int next; /* the coefficient to place next, or N when all are placed */
} challenge;

/* mu and w1, which the commitment is a hash of, with room for the packing's last store. */
enum { TRANSCRIPT_BYTES = MU_BYTES + K * W1_BYTES };
typedef struct {
    uint8_t bytes[TRANSCRIPT_BYTES + 8];
} transcript;

static void hash_messages(transcript *transcripts, const candidate *group, int count) {
    uint8_t heads[GROUP_SIZE][TR_BYTES + 2 + SION_MLDSA_CONTEXT_BYTES_MAX];
    hash_job jobs[GROUP_SIZE];
    for (int i = 0; i < count; i++) {
        sion_mldsa_bytes context = group[i].item->context;
        memcpy(heads[i], group[i].key->tr, TR_BYTES);
        heads[i][TR_BYTES] = 0; /* the message is not a pre-hash */
        heads[i][TR_BYTES + 1] = (uint8_t)context.length;
        if (context.length) memcpy(heads[i] + TR_BYTES + 2, context.data, context.length);
        sion_mldsa_bytes head = {heads[i], TR_BYTES + 2 + context.length};
        jobs[i] = (hash_job){head, group[i].item->message, transcripts[i].bytes};
    }
    shake256_many(jobs, count, MU_BYTES);
}

/* Algorithm 29, for one block of SHAKE256. Says whether the challenge is complete. */
INLINE bool sample_in_ball(challenge *c, const uint8_t *block, bool first_block) {
    uint64_t signs = first_block ? load_word(block) : c->signs;
    int next = c->next;
    for (int i = first_block ? 8 : 0; i < SHAKE256_RATE && next < N; i++) {
        int position = block[i];
        if (position > next) continue;
        c->at[next++] = c->at[position];
        c->at[position] = signs & 1 ? -1 : 1;
        signs >>= 1;
    }
    c->signs = signs;
    c->next = next;
    return next == N;
}

OUT_OF_LINE void sample_challenges(challenge *challenges, const candidate *group, int lanes) {
    keccak_states states = {0};
    for (int lane = 0; lane < lanes; lane++) {
        seed_lane(&states, lane, SHAKE256_RATE, group[lane].item->signature.data, COMMITMENT_BYTES);
        challenges[lane] = (challenge){.next = N - TAU};
    }
    for (unsigned busy = (1u << lanes) - 1, blocks = 0; busy; blocks++) {
        permute(&states, busy);
        for (int lane = 0; lane < lanes; lane++) {
            uint8_t block[SHAKE256_RATE];
            read_lane(block, &states, lane, SHAKE256_RATE);
            if (sample_in_ball(&challenges[lane], block, blocks == 0)) busy &= ~(1u << lane);
        }
    }
}

/* Says whether every coefficient's magnitude is below GAMMA1 - BETA. The last load runs on into
 * the hints. */
INLINE bool decode_z(polynomial z[L], const uint8_t *packed) {
    ints headroom = {0};
    for (int row = 0; row < L; row++)
        for (int i = 0; i < N; i += LANES, packed += LANES * Z_BITS / 8) {
            ints values = GAMMA1 - (LOAD_FIELDS(packed, Z_BITS) & ((1 << Z_BITS) - 1));
            headroom |= (GAMMA1 - BETA - 1 - values) | (GAMMA1 - BETA - 1 + values);
            store(z[row].at + i, values);
        }
    return !any_negative(headroom);
}

/* Algorithms 36 and 40 work on half steps: ceil(r / GAMMA2), from 0 to 88. The high bits are
 * half of that, modulo 44, and it is odd exactly when the low bits are positive. */
enum { HALF_STEPS = (Q - 1) / GAMMA2 };

INLINE void to_half_steps(uint8_t *restrict half_steps, const polynomial *w) {
    /* GAMMA2 is 93 * 2^10, and x * 11276 >> 20 is x / 93 for every x below 11,397. */
    for (int i = 0; i < N; i++) {
        uint16_t coarse = (uint16_t)((w->at[i] + GAMMA2 - 1) >> 10);
        half_steps[i] = (uint8_t)((uint16_t)((uint32_t)coarse * 11276 >> 16) >> 4);
    }
}

/* A hint moves a coefficient over the nearer edge of its step. */
INLINE void use_hints(uint8_t half_steps[K][N], const uint8_t *hints) {
    for (int row = 0, i = 0; row < K; row++)
        for (int end = hints[OMEGA + row]; i < end; i++) {
            int before = half_steps[row][hints[i]];
            half_steps[row][hints[i]] = before ? before + before % 2 * 2 - 1 : HALF_STEPS - 1;
        }
}

/* Algorithm 28. Eight high bits in the bytes of a word close ranks to six bytes, and each store
 * covers the two spare bytes of the one before. */
INLINE void encode_w1(uint8_t *restrict packed, uint8_t *restrict half_steps) {
    uint64_t words[K * N / 8];
    for (int i = 0; i < K * N; i++) half_steps[i] = half_steps[i] == HALF_STEPS ? 0 : half_steps[i];
    for (int i = 0; i < K * N / 8; i++) {
        uint64_t word = load_word(half_steps + 8 * i);
        word = (word >> 1 & 0x003f003f003f003f) | (word >> 3 & 0x0fc00fc00fc00fc0);
        word = (word & 0x00000fff00000fff) | (word >> 4 & 0x00fff00000fff000);
        words[i] = (word & 0xffffff) | word >> 32 << 24;
    }
    UNROLLED for (int i = 0; i < K * N / 8; i++) memcpy(packed + W1_BITS * i, &words[i], 8);
}

/* Packs UseHint(h, A z - c t1 2^D), unless z is too long. */
OUT_OF_LINE bool recover_w1(uint8_t *packed, const candidate *signed_by, const challenge *c) {
    const uint8_t *signature = signed_by->item->signature.data;
    polynomial z_and_c[L + 1], w[K];
    _Alignas(64) uint8_t half_steps[K][N];

    if (!decode_z(z_and_c, signature + Z_OFFSET)) return false;
    for (int i = 0; i < N; i++) z_and_c[L].at[i] = c->at[i];
    for (int j = 0; j <= L; j++) ntt(&z_and_c[j]);
    multiply_matrix(w, signed_by->key, z_and_c);
    for (int row = 0; row < K; row++) {
        inverse_ntt(&w[row]);
        to_half_steps(half_steps[row], &w[row]);
    }
    use_hints(half_steps, signature + HINTS_OFFSET);
    encode_w1(packed, (uint8_t *)half_steps);
    return true;
}

static void verify_group(const candidate *group, int count) {
    transcript transcripts[GROUP_SIZE];
    challenge challenges[GROUP_SIZE];
    uint8_t commitments[GROUP_SIZE][COMMITMENT_BYTES];
    hash_job jobs[GROUP_SIZE];
    int job_count = 0;

    for (int i = 0; i < count; i++) prefetch(group[i].item->signature.data, COMMITMENT_BYTES);
    hash_messages(transcripts, group, count);
    for (int first = 0; first < count; first += KECCAK_LANES)
        sample_challenges(challenges + first, group + first, lanes_for(count - first));
    for (int i = 0; i < count; i++) {
        uint8_t *bytes = transcripts[i].bytes;
        if (i + 1 < count) prefetch(group[i + 1].item->signature.data, SION_MLDSA_SIGNATURE_BYTES);
        *group[i].verdict = recover_w1(bytes + MU_BYTES, &group[i], &challenges[i]);
        if (*group[i].verdict)
            jobs[job_count++] =
                (hash_job){.body = {bytes, TRANSCRIPT_BYTES}, .digest = commitments[i]};
    }
    shake256_many(jobs, job_count, COMMITMENT_BYTES);
    for (int i = 0; i < count; i++)
        *group[i].verdict =
            *group[i].verdict &&
            memcmp(commitments[i], group[i].item->signature.data, COMMITMENT_BYTES) == 0;
}
