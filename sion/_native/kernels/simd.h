/* The code paths that every kernel offers, and which of them this CPU can run. */
#ifndef SION_SIMD_H
#define SION_SIMD_H

#if defined(__x86_64__)
#define SION_X86 1
#include <cpuid.h>
#else
#define SION_X86 0
#endif

typedef enum {
    SION_PORTABLE,
    SION_AVX2,
    SION_SHA_NI, /* AVX2 and the SHA extensions; kernels without SHA-256 treat it as AVX2 */
    SION_AVX512, /* F, BW, DQ and VL; says nothing of the SHA extensions */
    /* The AVX-512 kernels' source compiled for a plain CPU, so that any machine can test it. */
    SION_AVX512_EMULATED,
} sion_path;

#define SION_TARGET_AVX2 "avx2,bmi,bmi2"
#define SION_TARGET_SHA_NI "avx2,bmi,bmi2,sha"
#define SION_TARGET_AVX512 "avx2,bmi,bmi2,avx512f,avx512bw,avx512dq,avx512vl"

/* Functions between these two are compiled for one of the targets above. */
#define SION_PRAGMA(text) _Pragma(#text)
#if defined(__clang__)
#define SION_TARGET_BEGIN(features) \
    SION_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define SION_TARGET_END SION_PRAGMA(clang attribute pop)
#else
#define SION_TARGET_BEGIN(features) SION_PRAGMA(GCC push_options) SION_PRAGMA(GCC target(features))
#define SION_TARGET_END SION_PRAGMA(GCC pop_options)
#endif

static inline int sion_path_supported(sion_path path) {
    if (path == SION_PORTABLE || path == SION_AVX512_EMULATED) return 1;
#if SION_X86
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi") ||
        !__builtin_cpu_supports("bmi2"))
        return 0;
    if (path == SION_SHA_NI) {
        unsigned eax, ebx, ecx, edx;
        return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ebx & bit_SHA);
    }
    if (path == SION_AVX512)
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
               __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return path == SION_AVX2;
#else
    return 0;
#endif
}

#endif
