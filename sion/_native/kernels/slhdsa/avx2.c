/* Eight lanes in AVX2 registers. */
#include "sha256.h"

#if SION_X86
SION_TARGET_BEGIN(SION_TARGET_AVX2)
#define LANES 8
#include "lanes.h"
SION_TARGET_END

const slh_kernel slh_avx2 = {.lanes = LANES, .hash = hash, .chain = chain};
#endif
