/* The Merkle trees of XMSS and FORS, a level of many trees at a time. */
#include "scheme.h"

/* A multiple of every kernel's lanes. */
enum { JOBS_MAX = 64 };

_Static_assert(BATCH_MAX <= FORS_TREES, "a batch climbs in one call");

void slh_build_trees(const slh_engine *engine, const slh_tree *trees, size_t count,
                     unsigned height) {
    slh_job jobs[JOBS_MAX];
    for (unsigned level = 1; level <= height; level++) {
        unsigned width = 1u << (height - level);
        size_t queued = 0;
        for (const slh_tree *tree = trees; tree < trees + count; tree++) {
            for (unsigned place = 0; place < width; place++) {
                jobs[queued++] = (slh_job){tree->site, &tree->nodes[2 * (width + place)],
                                           &tree->nodes[width + place], .position = level,
                                           .index = (tree->first_leaf >> level) + place};
                if (queued == JOBS_MAX) {
                    slh_hash(engine, jobs, queued, 2);
                    queued = 0;
                }
            }
        }
        slh_hash(engine, jobs, queued, 2);
    }
}

void slh_write_siblings(const slh_node *nodes, unsigned height, unsigned leaf, uint8_t *siblings) {
    for (unsigned at = (1u << height) + leaf; at > 1; at /= 2, siblings += SLH_NODE_BYTES)
        slh_write_quad(siblings, nodes[at ^ 1]);
}

void slh_climb(const slh_engine *engine, const slh_climber *climbers, size_t count,
               unsigned height) {
    slh_node children[FORS_TREES][2];
    slh_job jobs[FORS_TREES];
    for (unsigned level = 0; level < height; level++) {
        for (size_t i = 0; i < count; i++) {
            const slh_climber *climber = &climbers[i];
            unsigned index = climber->leaf >> level, side = index % 2;
            children[i][side] = *climber->node;
            children[i][!side] = slh_read_quad(climber->siblings + level * SLH_NODE_BYTES);
            jobs[i] = (slh_job){climber->site, children[i], climber->node, .position = level + 1,
                                .index = index / 2};
        }
        slh_hash(engine, jobs, count, 2);
    }
}
