/* FORS (FIPS 205, section 8). Its trees share one row of leaves, numbered from the first tree. */
#include "scheme.h"

/* Signing holds this many whole trees on the stack. */
enum { TREES_AT_ONCE = 11 };

_Static_assert(FORS_TREES % TREES_AT_ONCE == 0, "every pass is full");

/* Fills in a tree's leaves, and reveals the secret under the chosen one. */
static void grow_leaves(const slh_engine *engine, const slh_node *secret_seed,
                        const slh_site *secret_site, const slh_tree *tree, unsigned chosen,
                        uint8_t *revealed) {
    slh_node *leaves = tree->nodes + FORS_LEAVES;
    slh_job jobs[FORS_LEAVES];
    for (unsigned i = 0; i < FORS_LEAVES; i++)
        jobs[i] = (slh_job){secret_site, secret_seed, &leaves[i], .index = tree->first_leaf + i,
                            .steps = 1};
    slh_chain(engine, jobs, FORS_LEAVES);
    slh_write_quad(revealed, leaves[chosen]);
    for (unsigned i = 0; i < FORS_LEAVES; i++) {
        jobs[i].site = tree->site;
        jobs[i].input = &leaves[i];
    }
    slh_chain(engine, jobs, FORS_LEAVES);
}

slh_node slh_fors_sign(const slh_engine *engine, const slh_node *secret_seed,
                       const slh_choice *choice, uint8_t *signature) {
    slh_site secret_site = slh_site_of(choice->pair, FORS_PRF);
    slh_site tree_site = slh_site_of(choice->pair, FORS_TREE);
    slh_site roots_site = slh_site_of(choice->pair, FORS_ROOTS);
    slh_node nodes[TREES_AT_ONCE][2 * FORS_LEAVES], roots[FORS_TREES], public_key;
    slh_tree trees[TREES_AT_ONCE];

    for (unsigned first = 0; first < FORS_TREES; first += TREES_AT_ONCE) {
        const uint8_t *chosen = choice->leaves + first;
        uint8_t *parts = signature + FORS_OFFSET + first * FORS_TREE_BYTES;
        for (unsigned i = 0; i < TREES_AT_ONCE; i++) {
            trees[i] = (slh_tree){&tree_site, nodes[i], (first + i) * FORS_LEAVES};
            grow_leaves(engine, secret_seed, &secret_site, &trees[i], chosen[i],
                        parts + i * FORS_TREE_BYTES);
        }
        slh_build_trees(engine, trees, TREES_AT_ONCE, FORS_HEIGHT);
        for (unsigned i = 0; i < TREES_AT_ONCE; i++) {
            slh_write_siblings(nodes[i], FORS_HEIGHT, chosen[i],
                               parts + i * FORS_TREE_BYTES + SLH_NODE_BYTES);
            roots[first + i] = nodes[i][1];
        }
    }
    slh_hash(engine, &(slh_job){&roots_site, roots, .output = &public_key}, 1, FORS_TREES);
    return public_key;
}

static void recover_roots(const slh_engine *engine, const slh_choice *choice,
                          const uint8_t *signature, slh_node roots[FORS_TREES]) {
    slh_site site = slh_site_of(choice->pair, FORS_TREE);
    slh_job jobs[FORS_TREES];
    slh_climber climbers[FORS_TREES];
    for (unsigned tree = 0; tree < FORS_TREES; tree++) {
        const uint8_t *part = signature + FORS_OFFSET + tree * FORS_TREE_BYTES;
        unsigned leaf = tree * FORS_LEAVES + choice->leaves[tree];
        roots[tree] = slh_read_quad(part);
        jobs[tree] = (slh_job){&site, &roots[tree], &roots[tree], .index = leaf, .steps = 1};
        climbers[tree] = (slh_climber){&site, &roots[tree], part + SLH_NODE_BYTES, leaf};
    }
    slh_chain(engine, jobs, FORS_TREES);
    slh_climb(engine, climbers, FORS_TREES, FORS_HEIGHT);
}

void slh_fors_recover(const slh_engine *engine, const slh_choice *choices, size_t count,
                      const uint8_t *const *signatures, slh_node *public_keys) {
    slh_node roots[BATCH_MAX][FORS_TREES];
    slh_site sites[BATCH_MAX];
    slh_job jobs[BATCH_MAX];
    for (size_t i = 0; i < count; i++) {
        recover_roots(engine, &choices[i], signatures[i], roots[i]);
        sites[i] = slh_site_of(choices[i].pair, FORS_ROOTS);
        jobs[i] = (slh_job){&sites[i], roots[i], .output = &public_keys[i]};
    }
    slh_hash(engine, jobs, count, FORS_TREES);
}
