/* Sixteen lanes. */
#include <string.h>

#include "kernel.h"

#if SION_X86
SION_TARGET_BEGIN(SION_TARGET_AVX512)
#define LANES 16
#define KERNEL sion_blake3_avx512
#include "lanes.h"
SION_TARGET_END
#endif
