import io

import pytest

from sion.errors import SionError
from sion.memory.cipher import CHUNK_BYTES, HEADER, SEALED_CHUNK_BYTES, decrypted, encrypted
from tests.storage.rigs import some_data

SEED, LOG = b"s" * 32, b"l" * 32
DATA = some_data(2 * CHUNK_BYTES + 5)


def parts(data=DATA):
    return list(encrypted([data[:7], data[7:]], SEED, LOG))


def opened(pieces, seeds=(b"o" * 32, SEED), log=LOG):
    return b"".join(decrypted(io.BytesIO(b"".join(pieces)), seeds, log))


@pytest.mark.parametrize("size", [0, 1, CHUNK_BYTES - 1, CHUNK_BYTES, 2 * CHUNK_BYTES + 5])
def test_it_comes_back(size):
    assert opened(parts(DATA[:size])) == DATA[:size]


def test_no_two_chunks_share_a_key_stream():
    chunks = [chunk[:32] for _ in range(2) for chunk in parts(bytes(3 * CHUNK_BYTES))[1:4]]
    assert len(set(chunks)) == 6


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda h, a, b, c: (h, b, a, c), f"chunk 0, from byte {HEADER.size},"),
        (lambda h, a, b, c: (h, a, c), f"chunk 1, from byte {HEADER.size + SEALED_CHUNK_BYTES},"),
        (lambda h, a, b, c: (h, a, b), "chunk 2"),
        (lambda h, a, b, c: (h, a, b, c[:-1]), "chunk 2"),
        (lambda h, a, b, c: (h, a, b, c, b"\0"), "chunk 2"),
        (lambda h, a, b, c: (h, a, parts()[2], c), "chunk 1"),
        (lambda h, a, b, c: (h,), "chunk 0"),
        (lambda h, a, b, c: (h[:30],), "not a memory archive"),
        (lambda h, a, b, c: (h[:21] + b"\2" + h[22:], a, b, c), "format version 2"),
    ],
)
def test_any_change_is_named(change, named):
    with pytest.raises(SionError, match=named):
        opened(change(*parts()))


def test_it_needs_its_seed_and_its_log():
    with pytest.raises(SionError, match="none of the wallet's seeds"):
        opened(parts(), seeds=[b"o" * 32])
    with pytest.raises(SionError, match="of memory log 6c6c6c6c"):
        opened(parts(), log=b"m" * 32)
    header, *chunks = parts()
    with pytest.raises(SionError, match="none of the wallet's seeds"):
        opened([header.replace(LOG, b"m" * 32), *chunks], log=b"m" * 32)
