/* The kernel for the SHA extensions. One hash leaves their unit idle half the time, so several
 * are interleaved. Each has registers of its own, with its state in the instructions' order. */
#include "sha256.h"

#if SION_X86
#include <immintrin.h>

/* Not SION_TARGET_SHA_NI: the SHA instructions have only an SSE encoding, and Intel CPUs stall on
 * them once the compiler has touched the upper half of an AVX register. */
SION_TARGET_BEGIN("sse4.1,sha")

/* Two would just cover the latency of a round, and four spill registers for no gain. */
#define LANES 3
#define EACH_LANE SLH_UNROLL for (int lane = 0; lane < lanes; lane++)

typedef struct {
    __m128i abef, cdgh; /* from the highest word down */
} packed_state;

typedef struct {
    packed_state state;
    __m128i block[4];
} stream;

SLH_INLINE __m128i swap_pairs(__m128i words) { return _mm_shuffle_epi32(words, 0xb1); }

SLH_INLINE packed_state pack(const slh_state *state) {
    __m128i badc = swap_pairs((__m128i)state->abcd), fehg = swap_pairs((__m128i)state->efgh);
    return (packed_state){_mm_unpacklo_epi64(fehg, badc), _mm_unpackhi_epi64(fehg, badc)};
}

SLH_INLINE __m128i unpack_abcd(packed_state state) {
    return (__m128i)_mm_shuffle_ps((__m128)state.abef, (__m128)state.cdgh, 0xbb);
}

SLH_INLINE __m128i unpack_efgh(packed_state state) {
    return (__m128i)_mm_shuffle_ps((__m128)state.abef, (__m128)state.cdgh, 0x11);
}

SLH_INLINE void four_rounds(packed_state *state, __m128i words, int quad) {
    words = _mm_add_epi32(words, _mm_load_si128((const __m128i *)slh_round_constants + quad));
    state->cdgh = _mm_sha256rnds2_epu32(state->cdgh, state->abef, words);
    state->abef = _mm_sha256rnds2_epu32(state->abef, state->cdgh, _mm_shuffle_epi32(words, 0x0e));
}

/* Replaces the oldest quad of the message schedule with the next. */
SLH_INLINE void schedule(__m128i block[4], int quad) {
    __m128i last = block[(quad + 3) % 4];
    __m128i sum = _mm_add_epi32(_mm_sha256msg1_epu32(block[quad % 4], block[(quad + 1) % 4]),
                                _mm_alignr_epi8(last, block[(quad + 2) % 4], 4));
    block[quad % 4] = _mm_sha256msg2_epu32(sum, last);
}

SLH_INLINE void rounds_from(int first_quad, stream *streams, int lanes) {
    SLH_UNROLL
    for (int quad = first_quad; quad < 16; quad++) {
        EACH_LANE {
            if (quad >= 4) schedule(streams[lane].block, quad);
            four_rounds(&streams[lane].state, streams[lane].block[quad % 4], quad);
        }
    }
}

SLH_INLINE void compress(stream *streams, int lanes) {
    packed_state before[LANES];
    EACH_LANE before[lane] = streams[lane].state;
    rounds_from(0, streams, lanes);
    EACH_LANE {
        streams[lane].state.abef = _mm_add_epi32(streams[lane].state.abef, before[lane].abef);
        streams[lane].state.cdgh = _mm_add_epi32(streams[lane].state.cdgh, before[lane].cdgh);
    }
}

/* The quad of a block that holds the last six bytes of one node and the first ten of the next. */
SLH_INLINE __m128i splice(__m128i previous, __m128i node) {
    const __m128i end = _mm_setr_epi8(14, 15, 8, 9, -1, -1, 12, 13, -1, -1, -1, -1, -1, -1, -1, -1);
    const __m128i start = _mm_setr_epi8(-1, -1, -1, -1, 2, 3, -1, -1, 6, 7, 0, 1, 10, 11, 4, 5);
    return _mm_or_si128(_mm_shuffle_epi8(previous, end), _mm_shuffle_epi8(node, start));
}

/* The end of the address stands where a node before the first would. */
SLH_INLINE __m128i address_end(const slh_job *job) {
    return _mm_setr_epi32(0, 0, job->position, job->index);
}

SLH_INLINE __m128i padding(void) { return _mm_setr_epi32(INT32_MIN, 0, 0, 0); }

SLH_INLINE __m128i length(size_t nodes) { return _mm_setr_epi32(0, 0, 0, slh_hash_bits(nodes)); }

SLH_INLINE __m128i padded_input(const slh_job *job, size_t number, size_t nodes) {
    if (number < nodes) return (__m128i)job->input[number];
    return number == nodes ? padding() : _mm_setzero_si128();
}

SLH_INLINE void hash_group(const slh_job *jobs, int lanes, size_t nodes) {
    stream streams[LANES];
    __m128i previous[LANES];
    EACH_LANE {
        streams[lane].state = pack(&jobs[lane].site->seeded);
        previous[lane] = address_end(&jobs[lane]);
    }
    for (size_t block = 0, blocks = slh_hash_blocks(nodes); block < blocks; block++) {
        EACH_LANE {
            __m128i *quads = streams[lane].block;
            SLH_UNROLL
            for (size_t quad = 0; quad < 4; quad++) {
                if (block == 0 && quad == 0) {
                    quads[0] = (__m128i)jobs[lane].site->address;
                    continue;
                }
                __m128i node = padded_input(&jobs[lane], 4 * block + quad - 1, nodes);
                quads[quad] = splice(previous[lane], node);
                previous[lane] = node;
            }
            if (block == blocks - 1) quads[3] = _mm_or_si128(quads[3], length(nodes));
        }
        compress(streams, lanes);
    }
    EACH_LANE *jobs[lane].output = (slh_node)unpack_abcd(streams[lane].state);
}

/* Laying out blocks takes registers too, which leaves room for two lanes. */
static void hash(const slh_job *jobs, size_t count, size_t nodes) {
    for (; count >= 2; count -= 2, jobs += 2) hash_group(jobs, 2, nodes);
    if (count > 0) hash_group(jobs, 1, nodes);
}

/* A chain under way. Its first four rounds see only the site, so they are done once. */
typedef struct {
    packed_state started;
    __m128i seeded_abcd, address, address_end, node;
} walker;

SLH_INLINE void step_group(walker *walkers, int lanes) {
    stream streams[LANES];
    EACH_LANE {
        walker *at = &walkers[lane];
        __m128i head = splice(at->address_end, at->node), tail = splice(at->node, padding());
        streams[lane] = (stream){at->started, {at->address, head, tail, length(1)}};
        at->address_end = _mm_add_epi32(at->address_end, _mm_setr_epi32(0, 0, 0, 1));
    }
    rounds_from(1, streams, lanes);
    EACH_LANE {
        walker *at = &walkers[lane];
        at->node = _mm_add_epi32(unpack_abcd(streams[lane].state), at->seeded_abcd);
    }
}

/* Enough for the 35 chains of one signature. */
enum { WALKERS_MAX = 36 };

/* Every unfinished chain takes one step before any takes the next. So no hash is wasted on a chain
 * that has ended, and the CPU can start on a group while the one before is finishing. */
static void chain_tile(const slh_job *jobs, size_t count) {
    walker walkers[WALKERS_MAX];
    for (size_t i = 0; i < count; i++) {
        const slh_site *site = jobs[i].site;
        walkers[i] = (walker){pack(&site->seeded), (__m128i)site->seeded.abcd,
                              (__m128i)site->address, address_end(&jobs[i]),
                              (__m128i)*jobs[i].input};
        four_rounds(&walkers[i].started, walkers[i].address, 0);
    }
    for (unsigned step = 1; count > 0; step++) {
        size_t done = 0;
        for (; done + LANES <= count; done += LANES) step_group(walkers + done, LANES);
        for (; done < count; done++) step_group(walkers + done, 1);
        for (; count > 0 && jobs[count - 1].steps == step; count--)
            *jobs[count - 1].output = (slh_node)walkers[count - 1].node;
    }
}

static void chain(const slh_job *jobs, size_t count) {
    for (size_t done = 0; done < count; done += WALKERS_MAX)
        chain_tile(jobs + done, count - done < WALKERS_MAX ? count - done : WALKERS_MAX);
}

static void absorb(slh_state *state, const uint8_t *bytes, size_t blocks) {
    stream only = {.state = pack(state)};
    for (; blocks > 0; blocks--) {
        for (int quad = 0; quad < 4; quad++, bytes += sizeof(slh_quad))
            only.block[quad] = (__m128i)slh_read_quad(bytes);
        compress(&only, 1);
    }
    *state = (slh_state){(slh_quad)unpack_abcd(only.state), (slh_quad)unpack_efgh(only.state)};
}

SION_TARGET_END

const slh_kernel slh_sha_ni = {.lanes = LANES, .hash = hash, .chain = chain, .absorb = absorb};
#endif
