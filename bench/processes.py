"""What another process uses, from Linux's /proc."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def resident_mb(pid: int) -> float:
    return _status_mb(pid, "VmRSS")


def memory_mb(pid: int) -> tuple[float, float]:
    """Its resident memory besides mapped stores, and that of the sorted runs which it maps.

    Like LMDB's pages, the runs are the kernel's file cache, which it takes back when it must.
    """
    # Read in one go. A sum over smaps would count a growing heap again and again.
    own = _status_mb(pid, "RssAnon")
    pattern = r"(?m)^(\w+)-\w+ \S+ \w+ \S+ \d+ +(/.*)\n(?:.*\n)*?Rss: +(\d+)"
    mappings = re.findall(pattern, Path(f"/proc/{pid}/smaps").read_text())
    files = {start: (path, int(kb) * 1024 / 1e6) for start, path, kb in mappings}.values()
    runs = sum(mb for path, mb in files if ".run" in path)
    return own + sum(mb for path, mb in files if not path.endswith(".mdb")) - runs, runs


def _status_mb(pid: int, field: str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+)", status)[1]) * 1024 / 1e6


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@contextmanager
def sampling_memory(pid: int) -> Iterator[list[tuple[float, float]]]:
    samples, done = [], threading.Event()

    def sample():
        while not done.wait(0.1):
            samples.append(memory_mb(pid))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield samples
    finally:
        done.set()
        sampler.join()
