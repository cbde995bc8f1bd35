/* Polynomial arithmetic modulo Q, LANES coefficients at a time.
 *
 * Layout. The 256 coefficients are a 16 by 16 square. The NTT's outer four layers pair whole
 * lines; so do the inner four once the square is transposed. It is left that way: in the NTT
 * domain, coefficient 16i + j is at line j, column i.
 *
 * Products. A float estimates the quotient by Q, and that multiple of Q is taken from the
 * product in wrapping 32-bit integers. Whatever the estimate, the result is congruent to the
 * product, provided that it fits in an int32, which holds 256 Q. So rounding and fused
 * multiply-adds can change a representative but never a verdict. The comments track worst-case
 * magnitudes, for IEEE 754's default rounding. */

typedef struct {
    _Alignas(64) int32_t at[N];
} polynomial;

INLINE floats to_floats(ints values) { return __builtin_convertvector(values, floats); }

/* SSE2 alone has no 32-bit vector product, and does better with the shifts. */
INLINE uints times_q(ints values) {
    return (uints)values * (SION_X86 && LANES == 4 ? Q : sion_mldsa_hidden_q);
}

INLINE ints take_quotient(uints wrapped_product, floats quotient) {
    return (ints)(wrapped_product - times_q(__builtin_convertvector(quotient, ints)));
}

/* Below Q + 0.63 |values|. Truncating the quotient costs Q. Rounding the value, the ratio (which
 * is under 1/2) and their product puts the quotient off by at most 1.25 |values| / 2^24. */
INLINE ints times_root(ints values, const root_line *roots, int column) {
    return take_quotient((uints)values * (uints)load(roots->value + column),
                         to_floats(values) * (floats)load(roots->ratio + column));
}

/* From below 250 Q to below 0.75 Q, since Q is nearly 2^23. */
INLINE ints reduce(ints values) { return values - (ints)times_q((values + (1 << 22)) >> 23); }

/* From below 32 Q to the quotient by N, in [0, Q). Q is 1 modulo N, so taking Q times the low
 * byte away leaves a multiple of N. */
INLINE ints divide_by_n(ints values) {
    values += 32 * Q;
    values = (values >> 8) - (values & (N - 1)) * (Q / N);
    return values + (values >> 31 & Q);
}

/* A layer takes a bound B to 1.63 B + Q. */
INLINE void forward_layers(ints lines[SIDE], const root_line *roots, int column) {
    UNROLLED for (int layer = 0; layer < 4; layer++)
        UNROLLED for (int pair = 0; pair < SIDE / 2; pair++) {
            int span = SIDE / 2 >> layer, block = pair / span, low = pair + block * span;
            ints product = times_root(lines[low + span], &roots[(1 << layer) + block], column);
            lines[low + span] = lines[low] - product;
            lines[low] += product;
        }
}

/* A layer takes a bound B to the larger of 2 B and 1.26 B + Q. */
INLINE void inverse_layers(ints lines[SIDE], const root_line *roots, int column) {
    UNROLLED for (int layer = 3; layer >= 0; layer--)
        UNROLLED for (int pair = 0; pair < SIDE / 2; pair++) {
            int span = SIDE / 2 >> layer, block = pair / span, low = pair + block * span;
            ints difference = lines[low] - lines[low + span];
            lines[low] += lines[low + span];
            lines[low + span] = times_root(difference, &roots[(1 << layer) + block], column);
        }
}

/* A strip is LANES columns of a square. */
INLINE void load_strip(ints lines[SIDE], const int32_t *square, int column) {
    UNROLLED for (int line = 0; line < SIDE; line++)
        lines[line] = load(square + line * SIDE + column);
}

/* The lines of the square at `to` begin `stride` values apart. */
INLINE void store_strip_transposed(int32_t *to, int stride, ints lines[SIDE], int column) {
    UNROLLED for (int first = 0; first < SIDE; first += LANES) {
        transpose(lines + first);
        UNROLLED for (int i = 0; i < LANES; i++)
            store(to + (column + i) * stride + first, lines[first + i]);
    }
}

/* Algorithm 41, from below Q, through 127 Q, to below 0.63 Q. */
OUT_OF_LINE void ntt(polynomial *values) {
    polynomial halfway;
    ints lines[SIDE];
    for (int column = 0; column < SIDE; column += LANES) {
        load_strip(lines, values->at, column);
        forward_layers(lines, sion_mldsa_roots.outer, column);
        store_strip_transposed(halfway.at, SIDE, lines, column);
    }
    for (int column = 0; column < SIDE; column += LANES) {
        load_strip(lines, halfway.at, column);
        forward_layers(lines, sion_mldsa_roots.inner, column);
        UNROLLED for (int line = 0; line < SIDE; line++)
            store(values->at + line * SIDE + column, reduce(lines[line]));
    }
}

/* Algorithm 42, from below 13 Q, through 208 Q, 0.75 Q and 16 Q, to [0, Q). */
OUT_OF_LINE void inverse_ntt(polynomial *values) {
    polynomial halfway;
    ints lines[SIDE];
    for (int column = 0; column < SIDE; column += LANES) {
        load_strip(lines, values->at, column);
        inverse_layers(lines, sion_mldsa_inverse_roots.inner, column);
        UNROLLED for (int line = 0; line < SIDE; line++) lines[line] = reduce(lines[line]);
        store_strip_transposed(halfway.at, SIDE, lines, column);
    }
    for (int column = 0; column < SIDE; column += LANES) {
        load_strip(lines, halfway.at, column);
        inverse_layers(lines, sion_mldsa_inverse_roots.outer, column);
        UNROLLED for (int line = 0; line < SIDE; line++)
            store(values->at + line * SIDE + column, divide_by_n(lines[line]));
    }
}

/* The key's matrix (below Q) times a vector (below 0.63 Q), in the NTT domain. The quotient is
 * under 3.15 Q and passes through seven roundings, so the result is below 13 Q. */
OUT_OF_LINE void multiply_matrix(polynomial *restrict product, const expanded_key *key,
                                 const polynomial *vector) {
    for (int i = 0; i < N; i += LANES) {
        uints factors[L + 1];
        floats rough_factors[L + 1];
        UNROLLED for (int j = 0; j <= L; j++) {
            factors[j] = (uints)load(vector[j].at + i);
            rough_factors[j] = to_floats((ints)factors[j]);
        }
        UNROLLED for (int row = 0; row < K; row++) {
            uints sum = {0};
            floats rough_sum = -(floats){0}; /* the zero whose addition compilers may drop */
            UNROLLED for (int j = 0; j <= L; j++) {
                ints entry = load(&key->matrix[i / SIDE][row][j][i % SIDE]);
                sum += (uints)entry * factors[j];
                rough_sum += to_floats(entry) * rough_factors[j];
            }
            store(product[row].at + i, take_quotient(sum, rough_sum * (1.0f / Q)));
        }
    }
}
