/* One lane, for an input that has no others to share a vector with. */
#define LANES 1
#define KERNEL sion_blake3_scalar
#include "lanes.h"
