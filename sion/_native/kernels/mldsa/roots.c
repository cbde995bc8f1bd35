/* The powers of the 512th root of unity, in the order that ntt.h reads them. */
#include "scheme.h"

enum { ZETA = 1753, ZETA_ORDER = 2 * N };

root_table sion_mldsa_roots, sion_mldsa_inverse_roots;
const uint32_t sion_mldsa_hidden_q = Q;

static int reverse_byte(int byte) {
    int reversed = 0;
    for (int bit = 0; bit < 8; bit++) reversed |= (byte >> bit & 1) << (7 - bit);
    return reversed;
}

static void set_root(root_line *line, int column, int32_t root) {
    line->value[column] = root > Q / 2 ? root - Q : root;
    line->ratio[column] = (float)((double)line->value[column] / Q);
}

static void fill_table(root_table *table, int32_t generator) {
    int32_t powers[N] = {1};
    for (int i = 1; i < N; i++) powers[i] = (int32_t)((int64_t)powers[i - 1] * generator % Q);

    for (int blocks = 1; blocks < SIDE; blocks *= 2)
        for (int block = 0; block < blocks; block++)
            for (int column = 0; column < SIDE; column++) {
                int outer = blocks + block, inner = (SIDE + column) * blocks + block;
                set_root(&table->outer[outer], column, powers[reverse_byte(outer)]);
                set_root(&table->inner[outer], column, powers[reverse_byte(inner)]);
            }
}

void sion_mldsa_init(void) {
    int64_t inverse = 1;
    for (int i = 1; i < ZETA_ORDER; i++) inverse = inverse * ZETA % Q;
    fill_table(&sion_mldsa_roots, ZETA);
    fill_table(&sion_mldsa_inverse_roots, (int32_t)inverse);
}
