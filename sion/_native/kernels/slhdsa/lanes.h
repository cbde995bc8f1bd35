/* The `hash` and `chain` of a kernel that runs LANES jobs at once, for LANES of 1, 4, 8 or 16.
 *
 * A register holds the same word of every job. Jobs are transposed on the way in and out, so a
 * chain runs from start to end without a shuffle. Lanes beyond the last job repeat it. */
#include "sha256.h"

#if LANES == 1
typedef uint32_t word;

SLH_INLINE void transpose(word rows[4]) { (void)rows; }

SLH_INLINE void set_lane(word rows[4], size_t lane, slh_quad quad) {
    (void)lane;
    memcpy(rows, &quad, sizeof quad);
}

SLH_INLINE void get_lane(const word rows[4], size_t lane, slh_quad *quad) {
    (void)lane;
    memcpy(quad, rows, sizeof *quad);
}
#else
typedef uint32_t word __attribute__((vector_size(4 * LANES)));

/* The same shuffle in each quad of a register: 0 to 3 pick from `x`, and 4 to 7 from `y`. */
#define PICK(first, i) (first + i % 4 + i / 4 * LANES)
#define PICK_4(first, i, j, k, l) PICK(first, i), PICK(first, j), PICK(first, k), PICK(first, l)
#define PICK_8(first, ...) PICK_4(first, __VA_ARGS__), PICK_4(first + 4, __VA_ARGS__)
#define PICK_16(first, ...) PICK_8(first, __VA_ARGS__), PICK_8(first + 8, __VA_ARGS__)
#define PASTE(left, right) left##right
#define PICK_ALL(lanes, ...) PASTE(PICK_, lanes)(0, __VA_ARGS__)
#if defined(__clang__)
#define SHUFFLE(x, y, ...) __builtin_shufflevector(x, y, PICK_ALL(LANES, __VA_ARGS__))
#else
#define SHUFFLE(x, y, ...) __builtin_shuffle(x, y, (word){PICK_ALL(LANES, __VA_ARGS__)})
#endif

/* Turns rows of whole quads into rows of one word from each, and back. */
SLH_INLINE void transpose(word rows[4]) {
    word upper_left = SHUFFLE(rows[0], rows[1], 0, 4, 1, 5);
    word upper_right = SHUFFLE(rows[0], rows[1], 2, 6, 3, 7);
    word lower_left = SHUFFLE(rows[2], rows[3], 0, 4, 1, 5);
    word lower_right = SHUFFLE(rows[2], rows[3], 2, 6, 3, 7);
    rows[0] = SHUFFLE(upper_left, lower_left, 0, 1, 4, 5);
    rows[1] = SHUFFLE(upper_left, lower_left, 2, 3, 6, 7);
    rows[2] = SHUFFLE(upper_right, lower_right, 0, 1, 4, 5);
    rows[3] = SHUFFLE(upper_right, lower_right, 2, 3, 6, 7);
}

SLH_INLINE void set_lane(word rows[4], size_t lane, slh_quad quad) {
    memcpy((char *)&rows[lane % 4] + lane / 4 * sizeof quad, &quad, sizeof quad);
}

SLH_INLINE void get_lane(const word rows[4], size_t lane, slh_quad *quad) {
    memcpy(quad, (const char *)&rows[lane % 4] + lane / 4 * sizeof *quad, sizeof *quad);
}
#endif

SLH_INLINE word splat(uint32_t value) { return (word){0} + value; }

SLH_INLINE word rotate(word x, int bits) { return x >> bits | x << (32 - bits); }

/* FIPS 180-4, section 6.2.2. It overwrites `block` with the end of the message schedule. */
SLH_INLINE void compress(word state[8], word block[16]) {
    word a = state[0], b = state[1], c = state[2], d = state[3];
    word e = state[4], f = state[5], g = state[6], h = state[7];
    SLH_UNROLL
    for (int round = 0; round < 64; round++) {
        if (round >= 16) {
            word early = block[(round - 15) % 16], late = block[(round - 2) % 16];
            block[round % 16] += (rotate(early, 7) ^ rotate(early, 18) ^ early >> 3) +
                                 block[(round - 7) % 16] +
                                 (rotate(late, 17) ^ rotate(late, 19) ^ late >> 10);
        }
        word first = h + slh_round_constants[round] + block[round % 16] + (g ^ (e & (f ^ g))) +
                     (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25));
        word second = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + (b ^ ((a ^ b) & (b ^ c)));
        h = g, g = f, f = e, e = d + first;
        d = c, c = b, b = a, a = first + second;
    }
    state[0] += a, state[1] += b, state[2] += c, state[3] += d;
    state[4] += e, state[5] += f, state[6] += g, state[7] += h;
}

/* One register of jobs. */
typedef struct {
    const slh_job *jobs[LANES];
    word seeded[8], address[4], position, index, steps;
} job_group;

static void load_group(job_group *group, const slh_job *jobs, size_t count) {
    uint32_t position[LANES], index[LANES], steps[LANES];
    SLH_UNROLL
    for (size_t lane = 0; lane < LANES; lane++) {
        const slh_job *job = group->jobs[lane] = &jobs[lane < count ? lane : count - 1];
        set_lane(group->seeded, lane, job->site->seeded.abcd);
        set_lane(group->seeded + 4, lane, job->site->seeded.efgh);
        set_lane(group->address, lane, job->site->address);
        position[lane] = job->position, index[lane] = job->index, steps[lane] = job->steps;
    }
    transpose(group->seeded);
    transpose(group->seeded + 4);
    transpose(group->address);
    memcpy(&group->position, position, sizeof position);
    memcpy(&group->index, index, sizeof index);
    memcpy(&group->steps, steps, sizeof steps);
}

SLH_INLINE void load_input(word node[4], const job_group *group, size_t number) {
    word rows[4];
    SLH_UNROLL
    for (size_t lane = 0; lane < LANES; lane++)
        set_lane(rows, lane, group->jobs[lane]->input[number]);
    transpose(rows);
    for (int i = 0; i < 4; i++) node[i] = rows[i];
}

SLH_INLINE void store_output(const job_group *group, const word node[4]) {
    word rows[4] = {node[0], node[1], node[2], node[3]};
    transpose(rows);
    SLH_UNROLL
    for (size_t lane = 0; lane < LANES; lane++) get_lane(rows, lane, group->jobs[lane]->output);
}

/* The quad of a block that holds six bytes from `carried` and ten from `node`, whose last two
 * words are then carried to the next. */
SLH_INLINE void splice(word quad[4], word carried[2], const word node[4]) {
    quad[0] = carried[0] << 16 | carried[1] >> 16;
    quad[1] = carried[1] << 16 | node[0] >> 16;
    quad[2] = node[0] << 16 | node[1] >> 16;
    quad[3] = node[1] << 16 | node[2] >> 16;
    carried[0] = node[2], carried[1] = node[3];
}

static void hash(const slh_job *jobs, size_t count, size_t nodes) {
    for (size_t done = 0; done < count; done += LANES) {
        job_group group;
        load_group(&group, jobs + done, count - done);
        word *state = group.seeded, block[16], carried[2] = {group.position, group.index};
        memcpy(block, group.address, sizeof group.address);
        size_t quads = 4 * slh_hash_blocks(nodes);
        for (size_t quad = 1; quad < quads; quad++) {
            word node[4] = {splat(quad == nodes + 1 ? 0x80000000 : 0)};
            if (quad <= nodes) load_input(node, &group, quad - 1);
            splice(block + quad % 4 * 4, carried, node);
            if (quad == quads - 1) block[15] = splat(slh_hash_bits(nodes));
            if (quad % 4 == 3) compress(state, block);
        }
        store_output(&group, state);
    }
}

/* With `compress` inlined, the padding folds into constants, and the five rounds that see only the
 * address move out of the loop over steps. */
static void chain(const slh_job *jobs, size_t count) {
    for (size_t done = 0; done < count; done += LANES) {
        job_group group;
        load_group(&group, jobs + done, count - done);
        const word padding[4] = {splat(0x80000000)};
        word node[4];
        load_input(node, &group, 0);
        uint32_t step = 0;
        do {
            word state[8], block[16] = {0}, carried[2] = {group.position, group.index + step};
            for (int i = 0; i < 8; i++) state[i] = group.seeded[i];
            for (int i = 0; i < 4; i++) block[i] = group.address[i];
            splice(block + 4, carried, node);
            splice(block + 8, carried, padding);
            block[4] = group.position << 16; /* as spliced, but plainly the same at every step */
            block[15] = splat(slh_hash_bits(1));
            compress(state, block);
            word running = -((step - group.steps) >> 31);
            for (int i = 0; i < 4; i++) node[i] ^= (node[i] ^ state[i]) & running;
        } while (++step < jobs[done].steps);
        store_output(&group, node);
    }
}
