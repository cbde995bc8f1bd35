"""BM25 segments, and the words that go into them.

An input says whether to mend the checksums, and has a query, the removed documents and an image.
"""

from contextlib import suppress

from sion._native.bm25 import top
from sion._native.bm25_builder import Builder
from sion._native.bm25_segment import DamagedIndex, Segment
from sion._native.bm25_words import terms
from targets import CUT, fields, number, tight
from tests._native.test_bm25_segment import HEADER_BYTES, with_right_checksums
from tests.search.plain import zipf_text

QUERIES = "w1", "w1 w2 w9 w19 absent", "w2 running Straße 東京都 e\u0301 getHTTP_2 it's ไทย"


def prepare(random):
    seeds = []
    for documents in (1, 6, 40, 300):
        builder = Builder()
        for at in range(documents):
            builder.add_text(b"d%d" % at, zipf_text(random, 4, 20) + " w2" * 300 * (at % 50 == 0))
        image = builder.image()
        body = image[: number(image[HEADER_BYTES - 16 :])]
        for query in map(str.encode, QUERIES):
            seeds += CUT.join((b"\0", query, b"", image)), CUT.join((b"\1", query, b"\1", body))
    return None, seeds


def check(_, data):
    mend, query, removed, image = fields(data, 4)
    text = query.decode(errors="surrogateescape")
    words = tuple(dict.fromkeys(terms(text, is_query=True)))[:64]
    builder = Builder()
    builder.add_text(b"own", text)
    own = Segment(tight(builder.image()), "own")
    for word in terms(text)[:3]:
        assert top((own,), (word,), 1, lambda id, *_: id) == ["own"]

    if number(mend) % 2 and len(image) >= HEADER_BYTES:
        end = len(image).to_bytes(8, "little")
        image = with_right_checksums(image[: HEADER_BYTES - 16] + end + image[HEADER_BYTES - 8 :])
    with suppress(DamagedIndex):
        segment = Segment(tight(image), "image", removed, number(mend[1:]))
        for id in (b"absent", b"d3"):
            segment.remove(id)
            assert id not in segment
            for k in (2, 1000):
                assert len(top((segment, own), words, k, lambda *hit: hit)) <= k
        builder = Builder()
        builder.add_segment(segment)
        top((Segment(tight(builder.image()), "merged"),), words, 2, lambda *hit: hit)
