"""Which SIMD path the kernels take: the best that the CPU has, or the one in SION_SIMD."""

import os

from sion.errors import SionError


cdef extern from "simd.h":
    ctypedef enum sion_path:
        pass
    bint sion_path_supported(sion_path path)

# In the order of `sion_path`.
PATHS = ("portable", "avx2", "sha-ni", "avx512", "avx512-emulated")


def supported():
    return [
        name for number, name in enumerate(PATHS) if sion_path_supported(<sion_path><int>number)
    ]


def choose(name=None):
    available = supported()
    wanted = (name or os.environ.get("SION_SIMD", "")).strip().lower()
    if not wanted:
        return [path for path in available if path != "avx512-emulated"].pop()
    if wanted not in available:
        problem = "needs instructions that this CPU lacks" if wanted in PATHS else "does not exist"
        raise SionError(
            f"the SIMD path {wanted!r} {problem}; "
            f"unset SION_SIMD or set it to one of {', '.join(available)}"
        )
    return wanted


def number(name=None):
    return PATHS.index(choose(name))
