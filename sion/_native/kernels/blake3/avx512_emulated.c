/* The source of avx512.c, for any CPU. */
#define LANES 16
#define KERNEL sion_blake3_avx512_emulated
#include "lanes.h"
