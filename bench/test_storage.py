"""Why the index by digest is sorted runs and not an LMDB table."""

import os
import threading
import time

from sion._native.block import DIGEST_RECORD_BYTES
from sion.store.index import SortedIndex
from sion.store.records import Records

KEYS = 2_000_000
KEYS_PER_BLOCK = 20_000
BLOCKS_PER_CHECKPOINT = 25


def test_storage_layout(report, tmp_path):
    blocks = [
        [
            (os.urandom(32), position.to_bytes(8))
            for position in range(start, start + KEYS_PER_BLOCK)
        ]
        for start in range(0, KEYS, KEYS_PER_BLOCK)
    ]
    samples = [block[-1] for block in blocks]

    def note(layout, started):
        microseconds = (time.perf_counter() - started) / KEYS * 1e6
        report.note("storage_layout", f"{layout}: {microseconds:.2f} µs a key, over {KEYS:,} keys")

    for layout, step in (("each block", 1), ("each checkpoint", BLOCKS_PER_CHECKPOINT)):
        commits = [
            sorted(record for block in blocks[start : start + step] for record in block)
            for start in range(0, len(blocks), step)
        ]
        with Records(tmp_path / layout, 1, ["digests"]) as records:
            started = time.perf_counter()
            for commit in commits:
                records.write(lambda tables, commit=commit: tables.put_many("digests", commit))
            note(f"LMDB, committed {layout}", started)
            assert all(records.get("digests", key) == value for key, value in samples)

    packed = [b"".join(key + value for key, value in block) for block in blocks]
    index = SortedIndex(tmp_path / "runs", DIGEST_RECORD_BYTES, filtered=True, saved_height=-1)
    started = time.perf_counter()
    for height, records in enumerate(packed, 1):
        index.add(records)
        if height % BLOCKS_PER_CHECKPOINT == 0:
            index.freeze()
            index.save(height)
            index.confirm(height)
            index.compact(threading.Event())
    note("sorted runs, saved and merged each checkpoint", started)
    assert all(index.runs.position_of(key) == int.from_bytes(value) for key, value in samples)
