"""`launcher.py OFFSET_FILE ADDRESS ARGUMENTS…` is `sion ARGUMENTS…` as if on a machine of its own.

Its clock is off by the milliseconds in that file, and its connections come from that address.
"""

import os
import sys
from functools import partial

import aiohttp

from sion.cli import main
from sion.node.clock import Clock

if __name__ == "__main__":
    offset, address = os.open(sys.argv.pop(1), os.O_RDONLY), sys.argv.pop(1)
    true_ms = Clock.now_ms
    Clock.now_ms = lambda self: true_ms(self) + int.from_bytes(os.pread(offset, 8, 0), signed=True)
    aiohttp.TCPConnector = partial(aiohttp.TCPConnector, local_addr=(address, 0))
    main()
