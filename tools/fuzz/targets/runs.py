"""Sorted runs. An input says what to mend, and has a key and an image."""

import struct

from sion._native.runs import DamagedRun, Merge, Run, RunSet, sorted_run
from targets import CUT, fields, number, tight
from tests._native.test_bm25_segment import checksum

TRAILER = struct.Struct("<QQQQQ8s")
GROUP = 64


def prepare(random):
    seeds = []
    for width, count in ((16, 0), (16, 3), (16, 130), (40, 1), (40, 9), (40, 70)):
        records = [random.randbytes(1) * 8 + random.randbytes(width - 8) for _ in range(count)]
        for checksummed in (False, True):
            image = merged([sorted_run(b"".join(records), width)], width, checksummed)
            assert mended(image) == image
            key = random.choice(records or [b""])
            seeds += (CUT.join((bytes([mend]), key, image)) for mend in range(3))
    return None, seeds


def merged(runs, width, checksummed):
    merge = Merge(runs, width, width == 40, checksummed)
    return b"".join(iter(lambda: merge.read(50), b"")) + merge.tail()


def mended(image, recount=False):
    """With right checksums, and perhaps with the count of records that its size implies."""
    body, (count, words, sums, horizon, width, _) = image[:-48], TRAILER.unpack(image[-48:])
    if recount and width and (room := len(body) - 8 * (words + sums)) >= 0:
        count, body = room // width, body[room % width :]
    if sums and width and count * width + 8 * (words + sums) == len(body):
        parts = (body[: count * width], width), (body[count * width : -8 * sums], 8)
        groups = [
            part[at : at + GROUP * size]
            for part, size in parts
            for at in range(0, len(part), GROUP * size)
        ]
        body, sums = b"".join((*groups, *(checksum(0, each) for each in groups))), len(groups)
    figures = TRAILER.pack(count, words, sums, horizon, width, b"")[:40]
    return body + figures + checksum(0, figures)


def check(_, data):
    mend, key, image = fields(data, 3)
    if number(mend) % 3 and len(image) >= TRAILER.size:
        image = tight(mended(image, recount=number(mend) % 3 == 2))
    key = key.ljust(32)[:32]
    try:
        run = Run(image)
        width = TRAILER.unpack(image[-48:])[4]
        position = RunSet([run]).position_of(tight(key))
        positions = RunSet([run]).positions(tight(key[:8]), 0, 1000)
        twice = merged([run, run], width, checksummed=True)
    except DamagedRun:
        return
    records = [image[at : at + width] for at in range(0, len(run) * width, width)]
    rewritten = [twice[at : at + width] for at in range(0, len(Run(twice)) * width, width)]
    assert sorted(rewritten) == sorted(2 * records)
    assert position is None or key + position.to_bytes(8) in records or width != 40
    if records == sorted(records):
        listed = (int.from_bytes(each[8:16]) for each in records if each[:8] == key[:8])
        assert (rewritten, positions) == (sorted(rewritten), list(dict.fromkeys(listed)))
