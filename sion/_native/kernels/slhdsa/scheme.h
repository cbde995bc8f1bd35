/* The parameters, addresses and parts of SLH-DSA-SHA2-128f. Each part works on many keys or trees
 * at once, because that is what fills the lanes. */
#ifndef SION_SLHDSA_SCHEME_H
#define SION_SLHDSA_SCHEME_H

#include "sha256.h"
#include "slhdsa.h"

#pragma GCC visibility push(hidden)

enum {
    WOTS_CHAINS = 35,
    WOTS_STEPS = 15,
    WOTS_BYTES = WOTS_CHAINS * SLH_NODE_BYTES,

    LAYERS = 22,
    XMSS_HEIGHT = 3,
    XMSS_LEAVES = 1 << XMSS_HEIGHT,
    XMSS_BYTES = WOTS_BYTES + XMSS_HEIGHT * SLH_NODE_BYTES,

    FORS_TREES = 33,
    FORS_HEIGHT = 6,
    FORS_LEAVES = 1 << FORS_HEIGHT,
    FORS_TREE_BYTES = (1 + FORS_HEIGHT) * SLH_NODE_BYTES,

    /* A signature is R, a FORS signature, and an XMSS signature for each layer. */
    FORS_OFFSET = SLH_NODE_BYTES,
    HYPERTREE_OFFSET = FORS_OFFSET + FORS_TREES * FORS_TREE_BYTES,

    /* Signatures that are verified in step. At 32, sixteen lanes of chains are 98% full. */
    BATCH_MAX = 32,
};

_Static_assert(HYPERTREE_OFFSET + LAYERS * XMSS_BYTES == SLH_SIGNATURE_BYTES, "signature layout");

typedef enum { WOTS_HASH, WOTS_PK, TREE, FORS_TREE, FORS_ROOTS, WOTS_PRF, FORS_PRF } address_type;

/* Where a WOTS+ or FORS key stands in the hypertree of a public key. */
typedef struct {
    const slh_state *seeded;
    uint64_t tree;
    uint8_t layer, leaf;
} slh_key_pair;

/* The key pair that signs the root of this one's tree. */
static inline slh_key_pair slh_parent(slh_key_pair pair) {
    return (slh_key_pair){pair.seeded, pair.tree / XMSS_LEAVES, pair.layer + 1,
                          pair.tree % XMSS_LEAVES};
}

static inline slh_site slh_site_of(slh_key_pair pair, address_type type) {
    uint32_t leaf = type == TREE ? 0 : pair.leaf;
    return (slh_site){*pair.seeded,
                      {(uint32_t)pair.layer << 24 | pair.tree >> 40, (uint32_t)(pair.tree >> 8),
                       (uint32_t)pair.tree << 24 | type << 16, leaf << 16}};
}

/* message.c */

/* What a message's digest chooses: a FORS key, and a leaf in each of its trees. */
typedef struct {
    slh_key_pair pair;
    uint8_t leaves[FORS_TREES];
} slh_choice;

slh_state slh_seeded_state(const slh_engine *engine, const uint8_t *public_seed);
void slh_randomizer(const slh_engine *engine, const uint8_t *prf_key, const uint8_t *randomness,
                    const slh_message *message, uint8_t *randomizer);
slh_choice slh_choose(const slh_engine *engine, const slh_state *seeded, const uint8_t *public_key,
                      const uint8_t *randomizer, const slh_message *message);

/* tree.c */

/* A whole tree: the root is nodes[1], and the children of nodes[i] are nodes[2i] and [2i + 1]. */
typedef struct {
    const slh_site *site;
    slh_node *nodes;
    unsigned first_leaf; /* the index in its first leaf's address */
} slh_tree;

/* A node on its way from a leaf to the root. */
typedef struct {
    const slh_site *site;
    slh_node *node;
    const uint8_t *siblings;
    unsigned leaf; /* the index in the leaf's address */
} slh_climber;

void slh_build_trees(const slh_engine *engine, const slh_tree *trees, size_t count,
                     unsigned height);
void slh_write_siblings(const slh_node *nodes, unsigned height, unsigned leaf, uint8_t *siblings);
/* For at most FORS_TREES climbers. */
void slh_climb(const slh_engine *engine, const slh_climber *climbers, size_t count,
               unsigned height);

/* wots.c: for at most BATCH_MAX key pairs, with `signatures[i]` belonging to `pairs[i]`. */

void slh_wots_public_keys(const slh_engine *engine, const slh_node *secret_seed,
                          const slh_key_pair *pairs, size_t count, slh_node *public_keys);
void slh_wots_sign(const slh_engine *engine, const slh_node *secret_seed, const slh_key_pair *pairs,
                   size_t count, const slh_node *messages, uint8_t *const *signatures);
/* Replaces each message with the public key that its signature implies. */
void slh_wots_recover(const slh_engine *engine, const slh_key_pair *pairs, size_t count,
                      const uint8_t *const *signatures, slh_node *messages);

/* fors.c and hypertree.c: these take whole SLH-DSA signatures, at most BATCH_MAX of them. */

/* Returns the FORS public key. */
slh_node slh_fors_sign(const slh_engine *engine, const slh_node *secret_seed,
                       const slh_choice *choice, uint8_t *signature);
void slh_fors_recover(const slh_engine *engine, const slh_choice *choices, size_t count,
                      const uint8_t *const *signatures, slh_node *public_keys);

slh_node slh_hypertree_root(const slh_engine *engine, const slh_node *secret_seed,
                            const slh_state *seeded);
/* Returns the root that the signature leads to. */
slh_node slh_hypertree_sign(const slh_engine *engine, const slh_node *secret_seed,
                            slh_key_pair bottom, slh_node message, uint8_t *signature);
/* Replaces each message with the root that its signature leads to. */
void slh_hypertree_recover(const slh_engine *engine, const slh_choice *choices, size_t count,
                           const uint8_t *const *signatures, slh_node *messages);

#pragma GCC visibility pop

#endif
