"""What another process uses, from Linux's /proc."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def resident_mb(pid: int) -> float:
    """All its resident memory, mapped index files included, but for LMDB's mapped pages."""
    total_kb = 0
    for mapping in re.split(r"\n(?=[0-9a-f]+-[0-9a-f]+ )", Path(f"/proc/{pid}/smaps").read_text()):
        if "data.mdb" not in mapping:
            total_kb += int(re.search(r"^Rss: +(\d+)", mapping, re.MULTILINE)[1])
    return total_kb * 1024 / 1e6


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
