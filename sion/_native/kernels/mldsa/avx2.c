/* 256-bit vectors. */
#include "scheme.h"

#if SION_X86
SION_TARGET_BEGIN(SION_TARGET_AVX2)
#define LANES 8
#define KECCAK_LANES 4
#include "verify.h"
SION_TARGET_END

const path_kernels sion_mldsa_avx2 = {expand_keys, verify_group};
#endif
