/* Four lanes, which SSE2 and NEON both have. */
#define LANES 4
#include "lanes.h"

const slh_kernel slh_portable = {.lanes = LANES, .hash = hash, .chain = chain};
