/* Sixteen lanes in AVX-512 registers. */
#include "sha256.h"

#if SION_X86
SION_TARGET_BEGIN(SION_TARGET_AVX512)
#define LANES 16
#include "lanes.h"
SION_TARGET_END

const slh_kernel slh_avx512 = {.lanes = LANES, .hash = hash, .chain = chain};
#endif
