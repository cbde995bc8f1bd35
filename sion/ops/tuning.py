"""Settings of the whole process, for one that is a node and nothing else."""

import ctypes
import platform
import resource
import sys

_M_ARENA_MAX = -8
_DESCRIPTORS = 8192


def tune_for_node() -> None:
    # The stages' threads need the GIL briefly and often, and by default wait 5 ms for it.
    sys.setswitchinterval(0.0005)
    # The usual limit of 1,024 is less than the connections that a node serves.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _DESCRIPTORS:
        wanted = _DESCRIPTORS if hard == resource.RLIM_INFINITY else min(_DESCRIPTORS, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    if platform.libc_ver()[0] == "glibc":
        # With a heap for each thread, what one stage frees is of no use to the next.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
