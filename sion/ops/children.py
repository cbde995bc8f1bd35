"""Starting servers on this machine that end with whoever started them."""

import os
import random
import socket
import sys
from collections.abc import Iterator, Sequence

from sion.errors import SionError

# Below the ports of outgoing connections, one of which could take a stopped server's.
_PORTS = range(20_000, 32_768)
# Asks Linux for SIGKILL at the parent's death, and becomes the program. `preexec_fn` could do that
# too, but may deadlock in a process with threads.
_TETHER = """
import ctypes, os, sys
if sys.platform == "linux":
    ctypes.CDLL(None).prctl(1, ctypes.c_ulong(9))
if os.getppid() == int(sys.argv[1]):
    os.execv(sys.argv[2], sys.argv[2:])
"""


def tethered(command: Sequence[str]) -> list[str]:
    """Linux takes the end of the thread that starts this for the death of its parent."""
    return [sys.executable, "-I", "-S", "-c", _TETHER, str(os.getpid()), *command]


def free_ports() -> Iterator[int]:
    # Not the seeded generator, or two runs with one seed would choose the same ports.
    for port in random.SystemRandom().sample(_PORTS, 200):
        with socket.socket() as trial:
            try:
                trial.bind(("127.0.0.1", port))
            except OSError:
                continue
        yield port
    raise SionError(f"there is no free port from {_PORTS[0]} to {_PORTS[-1]} on 127.0.0.1")
