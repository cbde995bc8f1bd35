/* One job at a time, for what cannot fill a register on a CPU without the SHA extensions. */
#define LANES 1
#include "lanes.h"

static void absorb(slh_state *state, const uint8_t *bytes, size_t blocks) {
    word words[8], block[16];
    memcpy(words, state, sizeof words);
    for (; blocks > 0; blocks--) {
        for (int quad = 0; quad < 4; quad++, bytes += sizeof(slh_quad))
            set_lane(block + 4 * quad, 0, slh_read_quad(bytes));
        compress(words, block);
    }
    memcpy(state, words, sizeof words);
}

const slh_kernel slh_scalar = {.lanes = LANES, .hash = hash, .chain = chain, .absorb = absorb};
