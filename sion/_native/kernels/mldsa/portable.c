/* Any CPU: 128-bit vectors for the arithmetic, and Keccak in the integer registers. */
#include "scheme.h"

#define LANES 4
#define KECCAK_LANES 1
#include "verify.h"

const path_kernels sion_mldsa_portable = {expand_keys, verify_group};
