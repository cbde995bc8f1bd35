/* XMSS and the hypertree (FIPS 205, sections 6 and 7). A signer knows from the digest which tree
 * it needs in every layer, so it builds them side by side. A verifier must go layer by layer, so
 * it takes a batch of signatures up together. */
#include "scheme.h"

typedef slh_node xmss_tree[2 * XMSS_LEAVES];

enum { TREES_AT_ONCE = BATCH_MAX / XMSS_LEAVES };

_Static_assert(LAYERS <= BATCH_MAX, "all layers sign in one call");

static void grow_leaves(const slh_engine *engine, const slh_node *secret_seed,
                        const slh_key_pair *members, size_t count, xmss_tree *nodes) {
    slh_key_pair pairs[BATCH_MAX];
    slh_node leaves[BATCH_MAX];
    for (size_t i = 0; i < count * XMSS_LEAVES; i++) {
        pairs[i] = members[i / XMSS_LEAVES];
        pairs[i].leaf = i % XMSS_LEAVES;
    }
    slh_wots_public_keys(engine, secret_seed, pairs, count * XMSS_LEAVES, leaves);
    for (size_t i = 0; i < count * XMSS_LEAVES; i++)
        nodes[i / XMSS_LEAVES][XMSS_LEAVES + i % XMSS_LEAVES] = leaves[i];
}

/* Builds the tree that each of at most LAYERS key pairs belongs to. */
static void build(const slh_engine *engine, const slh_node *secret_seed,
                  const slh_key_pair *members, size_t count, xmss_tree *nodes) {
    for (size_t done = 0; done < count; done += TREES_AT_ONCE)
        grow_leaves(engine, secret_seed, members + done,
                    count - done < TREES_AT_ONCE ? count - done : TREES_AT_ONCE, nodes + done);
    slh_site sites[LAYERS];
    slh_tree trees[LAYERS];
    for (size_t i = 0; i < count; i++) {
        sites[i] = slh_site_of(members[i], TREE);
        trees[i] = (slh_tree){&sites[i], nodes[i], 0};
    }
    slh_build_trees(engine, trees, count, XMSS_HEIGHT);
}

slh_node slh_hypertree_root(const slh_engine *engine, const slh_node *secret_seed,
                            const slh_state *seeded) {
    xmss_tree top;
    build(engine, secret_seed, &(slh_key_pair){seeded, .layer = LAYERS - 1}, 1, &top);
    return top[1];
}

slh_node slh_hypertree_sign(const slh_engine *engine, const slh_node *secret_seed,
                            slh_key_pair bottom, slh_node message, uint8_t *signature) {
    slh_key_pair signers[LAYERS] = {bottom};
    for (size_t layer = 1; layer < LAYERS; layer++) signers[layer] = slh_parent(signers[layer - 1]);
    xmss_tree trees[LAYERS];
    build(engine, secret_seed, signers, LAYERS, trees);

    slh_node messages[LAYERS];
    uint8_t *parts[LAYERS];
    for (size_t layer = 0; layer < LAYERS; layer++) {
        messages[layer] = layer == 0 ? message : trees[layer - 1][1];
        parts[layer] = signature + HYPERTREE_OFFSET + layer * XMSS_BYTES;
        slh_write_siblings(trees[layer], XMSS_HEIGHT, signers[layer].leaf,
                           parts[layer] + WOTS_BYTES);
    }
    slh_wots_sign(engine, secret_seed, signers, LAYERS, messages, parts);
    return trees[LAYERS - 1][1];
}

void slh_hypertree_recover(const slh_engine *engine, const slh_choice *choices, size_t count,
                           const uint8_t *const *signatures, slh_node *messages) {
    slh_key_pair signers[BATCH_MAX];
    const uint8_t *parts[BATCH_MAX];
    slh_site sites[BATCH_MAX];
    slh_climber climbers[BATCH_MAX];
    for (size_t layer = 0; layer < LAYERS; layer++) {
        for (size_t i = 0; i < count; i++) {
            signers[i] = layer == 0 ? choices[i].pair : slh_parent(signers[i]);
            parts[i] = signatures[i] + HYPERTREE_OFFSET + layer * XMSS_BYTES;
            sites[i] = slh_site_of(signers[i], TREE);
            climbers[i] =
                (slh_climber){&sites[i], &messages[i], parts[i] + WOTS_BYTES, signers[i].leaf};
        }
        slh_wots_recover(engine, signers, count, parts, messages);
        slh_climb(engine, climbers, count, XMSS_HEIGHT);
    }
}
