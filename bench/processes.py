"""What another process uses, from Linux's /proc."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def resident_mb(pid: int) -> float:
    """All its resident memory, mapped index files included, but for LMDB's mapped pages."""
    # The total is one atomic figure. A sum over smaps counts a growing mapping again and again.
    total_kb = int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
    mappings = Path(f"/proc/{pid}/smaps").read_text()
    lmdb_kb = dict(re.findall(r"(?m)^(\w+)-.*/data\.mdb\n(?:.*\n)*?Rss: +(\d+)", mappings))
    return (total_kb - sum(map(int, lmdb_kb.values()))) * 1024 / 1e6


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@contextmanager
def sampling_memory(pid: int) -> Iterator[list[float]]:
    samples, done = [], threading.Event()

    def sample():
        while not done.wait(0.1):
            samples.append(resident_mb(pid))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield samples
    finally:
        done.set()
        sampler.join()
