/* The source of avx512.c for a plain CPU, so that any machine can test it. */
#include "scheme.h"

#define LANES 16
#define KECCAK_LANES 8
#include "verify.h"

const path_kernels sion_mldsa_avx512_emulated = {expand_keys, verify_group};
