/* The source of the AVX-512 kernel, compiled for any CPU. Unrolled, it would take longer to
 * compile than all the other kernels together. */
#define SLH_UNROLL
#define LANES 16
#include "lanes.h"

const slh_kernel slh_avx512_emulated = {.lanes = LANES, .hash = hash, .chain = chain};
