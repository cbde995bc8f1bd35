/* Four lanes, which every 64-bit CPU has: SSE2 or NEON. */
#define LANES 4
#define KERNEL sion_blake3_portable
#include "lanes.h"
