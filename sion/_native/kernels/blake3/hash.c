/* Keeps a kernel's lanes full, whatever the inputs' lengths.
 *
 * Each input is cut into the nodes of its BLAKE3 tree. A node waits in the queue for its number
 * of blocks until that queue fills the lanes, so they all end together. The chaining values of
 * inputs with several chunks collect in an arena, where their trees rise a level at a time. */
#include "hash.h"

#include <string.h>

#include "kernel.h"

enum { QUEUES = CHUNK_BYTES / BLOCK_BYTES, ARENA_VALUES = 512 };
/* How far ahead of the lanes, and how much of each, scattered inputs are fetched. */
enum { PREFETCH_INPUTS = 8, PREFETCH_BYTES = 512 };

typedef struct {
    uint8_t *values, *out;
    uint32_t width; /* how many values its highest finished level has */
    uint32_t root_flag;
} pending_tree;

typedef struct {
    const blake3_kernel *kernel;
    const uint8_t *key;
    size_t tree_count, arena_used;
    uint8_t queued[QUEUES];
    _Alignas(64) node_group queues[QUEUES];
    uint8_t arena[ARENA_VALUES * DIGEST_BYTES];
    pending_tree trees[ARENA_VALUES / 2];
} scheduler;

static const blake3_kernel *kernel_for(sion_path path) {
#if SION_X86
    if (path == SION_AVX2 || path == SION_SHA_NI) return &sion_blake3_avx2;
    if (path == SION_AVX512) return &sion_blake3_avx512;
#endif
    return path == SION_AVX512_EMULATED ? &sion_blake3_avx512_emulated : &sion_blake3_portable;
}

static void start(scheduler *self, sion_path path, const uint8_t *key) {
    self->kernel = kernel_for(path);
    self->key = key;
    self->tree_count = self->arena_used = 0;
    memset(self->queued, 0, sizeof self->queued);
}

static inline void add_node(scheduler *self, const uint8_t *input, uint32_t length,
                            uint64_t counter, uint32_t last_flags, uint8_t *out) {
    size_t queue = last_block_index(length), lane = self->queued[queue]++;
    node_group *group = &self->queues[queue];
    group->inputs[lane] = input;
    group->outs[lane] = out;
    group->lengths[lane] = length;
    group->counters_low[lane] = (uint32_t)counter;
    group->counters_high[lane] = (uint32_t)(counter >> 32);
    group->last_flags[lane] = last_flags;
    if (lane + 1 == self->kernel->lanes) {
        self->kernel->hash_nodes(self->key, group);
        self->queued[queue] = 0;
    }
}

static inline void copy_node(node_group *to, size_t to_lane, const node_group *from, size_t lane) {
    to->inputs[to_lane] = from->inputs[lane];
    to->outs[to_lane] = from->outs[lane];
    to->lengths[to_lane] = from->lengths[lane];
    to->counters_low[to_lane] = from->counters_low[lane];
    to->counters_high[to_lane] = from->counters_high[lane];
    to->last_flags[to_lane] = from->last_flags[lane];
}

/* Hashes whatever is queued, longest first so that nodes of like lengths share a group. */
static void drain_queues(scheduler *self) {
    node_group group;
    size_t lanes = self->kernel->lanes, filled = 0;
    for (size_t queue = QUEUES; queue-- > 0;) {
        for (size_t lane = 0; lane < self->queued[queue]; lane++) {
            copy_node(&group, filled++, &self->queues[queue], lane);
            if (filled == lanes) {
                self->kernel->hash_nodes(self->key, &group);
                filled = 0;
            }
        }
    }
    memset(self->queued, 0, sizeof self->queued);
    if (filled == 1) {
        sion_blake3_scalar.hash_nodes(self->key, &group);
    } else if (filled > 1) {
        /* Spare lanes repeat a node, which is harmless and spares the kernel a special case. */
        for (size_t lane = filled; lane < lanes; lane++) copy_node(&group, lane, &group, 0);
        self->kernel->hash_nodes(self->key, &group);
    }
}

/* Replaces each pair of values by its parent. Parents share one queue and so run in order: none
 * overwrites a value that is still to be read. */
static void raise_trees(scheduler *self) {
    size_t unfinished = 0;
    for (size_t i = 0; i < self->tree_count; i++) {
        pending_tree tree = self->trees[i];
        if (tree.width == 2) {
            add_node(self, tree.values, BLOCK_BYTES, 0, PARENT | tree.root_flag, tree.out);
            continue;
        }
        for (size_t pair = 0; pair < tree.width / 2; pair++)
            add_node(self, tree.values + pair * BLOCK_BYTES, BLOCK_BYTES, 0, PARENT,
                     tree.values + pair * DIGEST_BYTES);
        self->trees[unfinished++] = tree;
    }
    drain_queues(self);
    self->tree_count = unfinished;
    for (pending_tree *tree = self->trees; tree < self->trees + unfinished; tree++) {
        if (tree->width % 2)
            memcpy(tree->values + tree->width / 2 * DIGEST_BYTES,
                   tree->values + (tree->width - 1) * DIGEST_BYTES, DIGEST_BYTES);
        tree->width = (tree->width + 1) / 2;
    }
}

/* Writes every output that is still owed. */
static void finish(scheduler *self) {
    drain_queues(self);
    while (self->tree_count) raise_trees(self);
    self->arena_used = 0;
}

static inline void add_input(scheduler *self, const uint8_t *input, size_t length,
                             uint64_t first_chunk, uint32_t root_flag, uint8_t *out);

/* An input too long for the arena, as its two subtrees: the left is the largest power of two. */
static void hash_halves(scheduler *self, const uint8_t *input, size_t length, uint64_t first_chunk,
                        uint32_t root_flag, uint8_t *out) {
    size_t left_bytes = ARENA_VALUES * CHUNK_BYTES;
    while (left_bytes < length - left_bytes) left_bytes *= 2;
    uint8_t children[BLOCK_BYTES];
    add_input(self, input, left_bytes, first_chunk, 0, children);
    add_input(self, input + left_bytes, length - left_bytes, first_chunk + left_bytes / CHUNK_BYTES,
              0, children + DIGEST_BYTES);
    finish(self);
    add_node(self, children, BLOCK_BYTES, 0, PARENT | root_flag, out);
    drain_queues(self);
}

static void add_tree(scheduler *self, const uint8_t *input, size_t length, uint64_t first_chunk,
                     uint32_t root_flag, uint8_t *out) {
    size_t width = (length - 1) / CHUNK_BYTES + 1;
    if (self->arena_used + width > ARENA_VALUES) finish(self);
    uint8_t *values = self->arena + self->arena_used * DIGEST_BYTES;
    self->arena_used += width;
    self->trees[self->tree_count++] = (pending_tree){values, out, (uint32_t)width, root_flag};
    for (size_t chunk = 0; chunk < width; chunk++) {
        size_t chunk_bytes = chunk + 1 < width ? CHUNK_BYTES : length - chunk * CHUNK_BYTES;
        add_node(self, input + chunk * CHUNK_BYTES, (uint32_t)chunk_bytes, first_chunk + chunk,
                 CHUNK_END, values + chunk * DIGEST_BYTES);
    }
}

/* A whole input, or without `root_flag` a subtree of one. `finish` completes `out`. */
static inline void add_input(scheduler *self, const uint8_t *input, size_t length,
                             uint64_t first_chunk, uint32_t root_flag, uint8_t *out) {
    if (length <= CHUNK_BYTES)
        add_node(self, input, (uint32_t)length, first_chunk, CHUNK_END | root_flag, out);
    else if (length <= ARENA_VALUES * CHUNK_BYTES)
        add_tree(self, input, length, first_chunk, root_flag, out);
    else
        hash_halves(self, input, length, first_chunk, root_flag, out);
}

/* Asks for an input's first lines, without a branch on its length. */
static inline void prefetch_input(const uint8_t *input, uint32_t length) {
    for (uint32_t offset = 0; offset <= PREFETCH_BYTES; offset += BLOCK_BYTES)
        __builtin_prefetch((const void *)((uintptr_t)input + (offset < length ? offset : length)));
}

void sion_blake3_many(sion_path path, const uint8_t *key, const uint8_t *const *inputs,
                      const uint32_t *lengths, size_t count, uint8_t *out) {
    scheduler self;
    start(&self, path, key);
    for (size_t i = 0; i < count; i++) {
        if (i + PREFETCH_INPUTS < count)
            prefetch_input(inputs[i + PREFETCH_INPUTS], lengths[i + PREFETCH_INPUTS]);
        add_input(&self, inputs[i], lengths[i], 0, ROOT, out + i * DIGEST_BYTES);
    }
    finish(&self);
}

void sion_blake3_packed(sion_path path, const uint8_t *key, const uint8_t *inputs, size_t length,
                        size_t count, uint8_t *out) {
    scheduler self;
    start(&self, path, key);
    size_t i = 0, lanes = self.kernel->lanes;
    if (length == DIGEST_BYTES || length == BLOCK_BYTES)
        for (; count - i >= lanes; i += lanes)
            self.kernel->hash_blocks(key, inputs + i * length, length, out + i * DIGEST_BYTES);
    for (; i < count; i++)
        add_input(&self, inputs + i * length, length, 0, ROOT, out + i * DIGEST_BYTES);
    finish(&self);
}
