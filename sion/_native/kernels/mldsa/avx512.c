/* 512-bit vectors. */
#include "scheme.h"

#if SION_X86
SION_TARGET_BEGIN(SION_TARGET_AVX512)
#define LANES 16
#define KECCAK_LANES 8
#include "verify.h"
SION_TARGET_END

const path_kernels sion_mldsa_avx512 = {expand_keys, verify_group};
#endif
