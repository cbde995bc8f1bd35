"""Settings of the whole process, for one that is a node and nothing else."""

import ctypes
import platform
import sys

_M_ARENA_MAX = -8


def tune_for_node() -> None:
    # The stages' threads need the GIL briefly and often, and by default wait 5 ms for it.
    sys.setswitchinterval(0.0005)
    if platform.libc_ver()[0] == "glibc":
        # With a heap for each thread, what one stage frees is of no use to the next.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
