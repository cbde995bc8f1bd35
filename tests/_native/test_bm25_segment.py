import random
import struct

from sion._native.bm25 import top
from sion._native.bm25_builder import Builder
from sion._native.bm25_segment import DamagedIndex, Segment
from tests.search.plain import zipf_text

HEADER_BYTES, PAGE_BYTES = 128, 4096
ROUNDS = 1500


def checksum(state, data):
    for (word,) in struct.iter_unpack("<Q", data + bytes(-len(data) % 8)):
        state = (state ^ word) * 0x9E3779B97F4A7C15 % 2**64
        state = ((state ^ state >> 29) + 1) % 2**64
    return state.to_bytes(8, "little")


def with_right_checksums(body):
    body = body[: HEADER_BYTES - 8] + checksum(0, body[: HEADER_BYTES - 8]) + body[HEADER_BYTES:]
    seed = int.from_bytes(body[:8], "little")
    pages = (body[start : start + PAGE_BYTES] for start in range(0, len(body), PAGE_BYTES))
    return body + b"".join(checksum(seed + number, page) for number, page in enumerate(pages))


def use(image):
    segment = Segment(image, "image")
    for id in (b"d3", b"d77", b"absent"):
        segment.remove(id)
        for query in [(b"w1",), (b"w19",), (b"w1", b"w2", b"w9", b"w19", b"absent")]:
            for k in (2, 1000):
                top((segment,), query, k, lambda *hit: hit)
    builder = Builder()
    builder.add_segment(segment)
    builder.image()


def test_nonsense_under_right_checksums_is_refused_or_harmless():
    """What a faulty writer could leave. Under a sanitiser, this finds any read out of bounds."""
    rng, builder = random.Random(0), Builder()
    for number in range(300):
        builder.add_text(b"d%d" % number, zipf_text(rng, 4, 20) + " w2" * 300 * (number % 50 == 0))
    image = builder.image()
    starts = [0, *struct.unpack_from("<13Q", image, 16)]
    assert with_right_checksums(image[: starts[-1]]) == image
    refused = 0
    for _ in range(ROUNDS):
        body = bytearray(image[: starts[-1]])
        for _ in range(rng.choice([1, 1, 4])):
            section = rng.randrange(len(starts) - 1)
            at = rng.randrange(starts[section], starts[section + 1])
            body[at] = rng.choice([0, 255, body[at] ^ 1 << rng.randrange(8)])
        try:
            use(with_right_checksums(bytes(body)))
        except DamagedIndex:
            refused += 1
    assert 0 < refused < ROUNDS
