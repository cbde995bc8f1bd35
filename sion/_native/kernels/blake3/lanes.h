/* BLAKE3's compression function on LANES independent inputs, as the blake3_kernel named KERNEL.
 * A path may also define ROTATE_BYTES and KEEP_ORDER, which change only the speed. */
#include "transpose.h"

#define ROTATE(value, bits) ((value) >> (bits) | (value) << (32 - (bits)))
#ifndef ROTATE_BYTES
#define ROTATE_BYTES(value, bytes) ROTATE(value, 8 * (bytes))
#endif
#ifndef KEEP_ORDER
#define KEEP_ORDER(value)
#endif

/* Each round's order of message words: the row above, permuted by row 1. */
static const uint8_t SCHEDULE[7][16] = {
    {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15},
    {2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8},
    {3, 4, 10, 12, 13, 2, 7, 14, 6, 5, 9, 0, 11, 15, 8, 1},
    {10, 7, 12, 9, 14, 3, 13, 15, 4, 0, 11, 2, 5, 8, 1, 6},
    {12, 13, 9, 11, 15, 10, 14, 8, 7, 2, 5, 3, 0, 1, 6, 4},
    {9, 14, 11, 5, 8, 12, 15, 1, 13, 3, 0, 10, 2, 6, 4, 7},
    {11, 15, 5, 0, 1, 9, 8, 6, 14, 10, 2, 12, 3, 4, 7, 13},
};

INLINE words broadcast(uint32_t word) { return (words){0} + word; }

INLINE words load_lanes(const uint32_t *values) {
    words loaded;
    memcpy(&loaded, values, sizeof loaded);
    return loaded;
}

INLINE void load_key(words value[8], const uint8_t *key) {
    UNROLLED for (int i = 0; i < 8; i++) {
        uint32_t word;
        memcpy(&word, key + 4 * i, sizeof word);
        value[i] = broadcast(word);
    }
}

#define A state[i]
#define B state[4 + (i + slant) % 4]
#define C state[8 + (i + 2 * slant) % 4]
#define D state[12 + (i + 3 * slant) % 4]
#define ON_ALL_FOUR(target, value)         \
    UNROLLED for (int i = 0; i < 4; i++) { \
        target = (value);                  \
        KEEP_ORDER(target);                \
    }

/* Half of the function G, on the state's four columns (slant 0) or four diagonals (slant 1).
 * The four are independent, so taking each step on all of them hides that step's latency. */
INLINE void mix(words state[16], int slant, int half, const words message[16],
                const uint8_t order[8]) {
    ON_ALL_FOUR(A, A + message[order[2 * i + half]]);
    ON_ALL_FOUR(A, A + B);
    ON_ALL_FOUR(D, D ^ A);
    ON_ALL_FOUR(D, half ? ROTATE_BYTES(D, 1) : ROTATE_BYTES(D, 2));
    ON_ALL_FOUR(C, C + D);
    ON_ALL_FOUR(B, B ^ C);
    ON_ALL_FOUR(B, half ? ROTATE(B, 7) : ROTATE(B, 12));
}

INLINE void compress(words next[8], const words value[8], const words message[16],
                     words counter_low, words counter_high, words block_bytes, words flags) {
    words state[16] = {
        value[0], value[1], value[2], value[3], value[4], value[5], value[6], value[7],
        broadcast(0x6A09E667), broadcast(0xBB67AE85), broadcast(0x3C6EF372), broadcast(0xA54FF53A),
        counter_low, counter_high, block_bytes, flags | KEYED_HASH,
    };
    UNROLLED for (int round = 0; round < 7; round++) {
        mix(state, 0, 0, message, SCHEDULE[round]);
        mix(state, 0, 1, message, SCHEDULE[round]);
        mix(state, 1, 0, message, SCHEDULE[round] + 8);
        mix(state, 1, 1, message, SCHEDULE[round] + 8);
    }
    UNROLLED for (int i = 0; i < 8; i++) next[i] = state[i] ^ state[i + 8];
}

/* A node's last block, padded with zeros in `scratch` if it is short. */
INLINE const uint8_t *last_block(const uint8_t *input, uint32_t length, uint8_t *scratch) {
    if (length < BLOCK_BYTES) {
        memset(scratch, 0, BLOCK_BYTES);
        if (length) memcpy(scratch, input, length);
        return scratch;
    }
    const uint8_t *ending = input + length - BLOCK_BYTES;
    if (length % BLOCK_BYTES == 0) return ending;
    /* Copies of a fixed size need no branch on the length, which no predictor could learn. */
    memcpy(scratch, ending, BLOCK_BYTES);
    memset(scratch + BLOCK_BYTES, 0, BLOCK_BYTES);
    return scratch + BLOCK_BYTES - length % BLOCK_BYTES;
}

/* Full chunks mostly lie end to end, but the lanes cross them in an order that the CPU does not
 * foresee. This asks for the next group's in address order. A hint past the end reads nothing. */
INLINE void prefetch_next_group(const node_group *group, size_t offset) {
    uintptr_t next = (uintptr_t)group->inputs[LANES - 1] + CHUNK_BYTES + LANES * offset;
    UNROLLED for (int line = 0; line < LANES; line++)
        __builtin_prefetch((const void *)(next + line * BLOCK_BYTES));
}

static void hash_nodes(const uint8_t *key, const node_group *group) {
    _Alignas(BLOCK_BYTES) uint8_t scratch[LANES][2 * BLOCK_BYTES];
    const uint8_t *last_blocks[LANES];
    uint32_t last_indexes[LANES], shortest = UINT32_MAX, longest = 0;
    for (int lane = 0; lane < LANES; lane++) {
        uint32_t last = last_indexes[lane] = last_block_index(group->lengths[lane]);
        last_blocks[lane] = last_block(group->inputs[lane], group->lengths[lane], scratch[lane]);
        shortest = last < shortest ? last : shortest;
        longest = last > longest ? last : longest;
    }
    const words last_index = load_lanes(last_indexes), last_flags = load_lanes(group->last_flags);
    const words last_bytes = load_lanes(group->lengths) - last_index * BLOCK_BYTES;

    words value[8];
    load_key(value, key);
    words flags = (words)((last_flags & PARENT) == 0) & CHUNK_START;
    for (uint32_t index = 0; index <= longest; index++) {
        words message[16], next[8], block_bytes = broadcast(BLOCK_BYTES);
        size_t offset = index * BLOCK_BYTES;
        if (shortest == last_block_index(CHUNK_BYTES)) prefetch_next_group(group, offset);
        if (index < shortest) {
            load_words(message, 16, group->inputs, offset);
        } else {
            const uint8_t *rows[LANES];
            for (int lane = 0; lane < LANES; lane++)
                rows[lane] =
                    index < last_indexes[lane] ? group->inputs[lane] + offset : last_blocks[lane];
            load_words(message, 16, rows, 0);
            words ending = (words)(last_index == index);
            flags |= last_flags & ending;
            block_bytes = (last_bytes & ending) | (block_bytes & ~ending);
        }
        compress(next, value, message, load_lanes(group->counters_low),
                 load_lanes(group->counters_high), block_bytes, flags);
        if (index > shortest) {
            words ended = (words)(last_index < index);
            UNROLLED for (int i = 0; i < 8; i++) next[i] = (value[i] & ended) | (next[i] & ~ended);
        }
        UNROLLED for (int i = 0; i < 8; i++) value[i] = next[i];
        flags = broadcast(0);
    }
    store_digests(group->outs, value);
}

INLINE void hash_blocks_of(const uint8_t *key, const uint8_t *inputs, int length, uint8_t *out) {
    const uint8_t *rows[LANES];
    uint8_t *outs[LANES];
    UNROLLED for (int lane = 0; lane < LANES; lane++) {
        rows[lane] = inputs + lane * length;
        outs[lane] = out + lane * DIGEST_BYTES;
    }
    words value[8], message[16];
    load_key(value, key);
    load_words(message, length / 4, rows, 0);
    UNROLLED for (int i = length / 4; i < 16; i++) message[i] = broadcast(0);
    compress(value, value, message, broadcast(0), broadcast(0), broadcast(length),
             broadcast(CHUNK_START | CHUNK_END | ROOT));
    store_digests(outs, value);
}

/* A copy for each length lets the compiler drop the additions of a half-empty block's zeros. */
static void hash_blocks(const uint8_t *key, const uint8_t *inputs, size_t length, uint8_t *out) {
    if (length == DIGEST_BYTES)
        hash_blocks_of(key, inputs, DIGEST_BYTES, out);
    else
        hash_blocks_of(key, inputs, BLOCK_BYTES, out);
}

const blake3_kernel KERNEL = {LANES, hash_nodes, hash_blocks};
