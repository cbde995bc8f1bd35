"""Checking an index's files against the records that they should hold, in bounded memory."""

import mmap
import os
import struct
from pathlib import Path

from sion._native.merkle import Packed
from sion._native.runs import Merge, Run, sorted_run
from sion.ops.upkeep.copying import covering_runs
from sion.ops.upkeep.damage import Damage

_CHUNK_RECORDS = 1 << 16


class ExpectedIndex:
    """Records come in any order, so what is compared is the sum of their hashes.

    The hashes' key is new each time, so no one can make other records with the same sum.
    """

    def __init__(self, folder: Path, height: int, width: int, *, filtered: bool = False) -> None:
        self._folder, self._width, self._filtered = folder, width, filtered
        self._runs = list(covering_runs(folder, height))
        self._horizons = dict.fromkeys((last for last, _ in self._runs), 0)
        self._key = os.urandom(32)
        self._unmatched = 0

    def add(self, records: bytes) -> None:
        self._unmatched += self._sum(records)

    def needed_until(self, height: int, pulse: int) -> None:
        """A run that says it ends sooner is skipped, and its transactions could run twice."""
        last = next(last for last in self._horizons if last >= height)
        self._horizons[last] = max(self._horizons[last], pulse)

    def check(self, subject: str) -> None:
        for last, path in self._runs:
            self._read_run(path, self._horizons[last])
        if self._unmatched:
            raise Damage(f"the runs in {self._folder} do not match {subject}", derived=True)

    def _read_run(self, path: Path, horizon: int) -> None:
        """A merge of one run checks its records' checksums, and makes the rest of it again."""
        with path.open("rb") as file:
            image = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        runs = [Run(image, str(path)), sorted_run(b"", self._width, horizon)]
        try:
            merge = Merge(runs, self._width, self._filtered, checksummed=True)
        except ValueError:
            raise Damage(f"{path} belongs to another index", derived=True) from None
        previous, size = b"", 0
        while chunk := merge.read(_CHUNK_RECORDS):
            records = list(struct.iter_unpack(f"{self._width}s", previous + chunk))
            if records != sorted(records):
                raise Damage(f"{path} is out of order", derived=True)
            self._unmatched -= self._sum(chunk)
            previous, size = chunk[-self._width :], size + len(chunk)
        if merge.tail() != image[size:]:
            raise Damage(f"{path} is damaged after its records", derived=True)

    def _sum(self, records: bytes) -> int:
        return sum(memoryview(Packed(records, self._width).digests(self._key)).cast("Q"))
