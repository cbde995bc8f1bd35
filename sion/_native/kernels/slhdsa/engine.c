/* Which kernels a SIMD path uses, and how a list of jobs is split between them. */
#include "engine.h"

/* Each threshold is about what a register of the wide kernel costs, in hashes of the narrow one. */
static slh_engine sixteen_lanes(const slh_kernel *wide) {
#if SION_X86
    if (sion_path_supported(SION_SHA_NI)) return (slh_engine){wide, &slh_sha_ni, 10};
#endif
    return (slh_engine){wide, &slh_scalar, 3};
}

slh_engine slh_engine_for(sion_path path) {
    switch (path) {
#if SION_X86
    case SION_AVX2:
        return (slh_engine){&slh_avx2, &slh_scalar, 2};
    case SION_SHA_NI:
        return (slh_engine){&slh_sha_ni, &slh_sha_ni, 1};
    case SION_AVX512:
        return sixteen_lanes(&slh_avx512);
#endif
    case SION_AVX512_EMULATED:
        return sixteen_lanes(&slh_avx512_emulated);
    default:
        return (slh_engine){&slh_portable, &slh_scalar, 2};
    }
}

static size_t wide_share(const slh_engine *engine, size_t count) {
    size_t left_over = count % engine->wide->lanes;
    return left_over >= engine->wide_jobs_min ? count : count - left_over;
}

void slh_hash(const slh_engine *engine, const slh_job *jobs, size_t count, size_t nodes) {
    size_t wide = wide_share(engine, count);
    if (wide > 0) engine->wide->hash(jobs, wide, nodes);
    if (wide < count) engine->narrow->hash(jobs + wide, count - wide, nodes);
}

void slh_chain(const slh_engine *engine, const slh_job *jobs, size_t count) {
    size_t wide = wide_share(engine, count);
    if (wide > 0) engine->wide->chain(jobs, wide);
    if (wide < count) engine->narrow->chain(jobs + wide, count - wide);
}
