import ctypes
import mmap
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from blake3 import blake3

from sion._native import merkle
from sion._native.merkle import Listed, Packed, hash_each
from sion.crypto.merkle import Frontier
from sion.errors import SionError
from tests.vectors import load_vectors

KEY = bytes(range(32))
CHUNK_BYTES = 1024
ARENA_BYTES = 512 * CHUNK_BYTES


@pytest.fixture
def each_path(simd_path):
    merkle.use_path(simd_path)
    yield
    merkle.use_path()


on_each_path = pytest.mark.usefixtures("each_path")


def expected(inputs):
    return [blake3(item, key=KEY).digest() for item in inputs]


def cut(data, length):
    return [data[start : start + length] for start in range(0, len(data), length)]


def root_by_appending(leaves):
    frontier = Frontier()
    for leaf in leaves:
        frontier.append(leaf)
    return frontier.root


def exported(name, *argument_types):
    """A function of merkle.pxd, reached the way that another extension reaches it."""
    capsule = merkle.__pyx_capi__[name]
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    signature = name_of(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    address = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature)
    return ctypes.CFUNCTYPE(None, *argument_types)(address)


POINTER, SIZE = ctypes.c_void_p, ctypes.c_size_t
hash_many = exported("hash_many", POINTER, POINTER, POINTER, SIZE, POINTER)
hash_packed = exported("hash_packed", POINTER, POINTER, SIZE, SIZE, POINTER)
root_of_digests = exported("root_of_digests", POINTER, SIZE, POINTER)


@pytest.fixture
def fenced_page():
    """The address and content of a page whose neighbours cannot be read."""
    size = mmap.PAGESIZE
    content = random.Random(0).randbytes(size)
    with mmap.mmap(-1, 3 * size) as pages:
        pages[size : 2 * size] = content
        start = ctypes.addressof(ctypes.c_char.from_buffer(pages))
        for fence in (start, start + 2 * size):
            assert ctypes.CDLL(None).mprotect(POINTER(fence), SIZE(size), 0) == 0
        yield start + size, content


@on_each_path
def test_official_vectors_together_and_alone():
    vectors = load_vectors("blake3/test_vectors.json")
    key = vectors["key"].encode()
    inputs = [bytes(i % 251 for i in range(case["input_len"])) for case in vectors["cases"]]
    digests = [bytes.fromhex(case["keyed_hash"])[:32] for case in vectors["cases"]]
    assert hash_each(key, inputs) == digests
    for item, digest in zip(inputs, digests, strict=True):
        assert hash_each(key, [item]) == [digest]
        assert hash_each(key, [item] * 17) == [digest] * 17


@on_each_path
def test_every_length_up_to_three_chunks():
    rng = random.Random(1)
    inputs = [rng.randbytes(length) for length in range(3 * CHUNK_BYTES + 2)]
    rng.shuffle(inputs)
    assert hash_each(KEY, inputs) == expected(inputs)


@on_each_path
@pytest.mark.parametrize("length_max", [70, 500, 1100, 40_000])
def test_random_mixes_of_every_small_count(length_max):
    rng = random.Random(length_max)
    for count in range(50):
        inputs = [rng.randbytes(rng.randrange(length_max)) for _ in range(count)]
        assert hash_each(KEY, inputs) == expected(inputs)


@on_each_path
def test_inputs_around_and_beyond_the_arena_among_short_ones():
    rng = random.Random(2)
    lengths = [n * ARENA_BYTES + extra for n in (1, 2, 3) for extra in (-1024, 0, 1, 1025)]
    lengths += [rng.randrange(3000) for _ in range(40)]
    rng.shuffle(lengths)
    inputs = [rng.randbytes(length) for length in lengths]
    assert hash_each(KEY, inputs) == expected(inputs)


@on_each_path
def test_nothing_is_read_before_or_after_an_input(fenced_page):
    address, content = fenced_page
    for length in [*range(200), 1023, 1024, 1025, 2049]:
        for offsets in ([0], [len(content) - length], [0, len(content) - length] * 9):
            count = len(offsets)
            inputs = (POINTER * count)(*(address + offset for offset in offsets))
            out = ctypes.create_string_buffer(32 * count)
            hash_many(KEY, inputs, (ctypes.c_uint32 * count)(*[length] * count), count, out)
            assert cut(out.raw, 32) == expected(content[at : at + length] for at in offsets)


@on_each_path
@pytest.mark.parametrize("length", [1, 32, 33, 64, 100])
def test_nothing_is_read_after_packed_inputs(fenced_page, length):
    address, content = fenced_page
    for count in range(1, 35):
        offset = len(content) - count * length
        out = ctypes.create_string_buffer(32 * count)
        hash_packed(KEY, address + offset, length, count, out)
        assert cut(out.raw, 32) == expected(cut(content[offset:], length))


@on_each_path
@pytest.mark.parametrize("length", [32, 33, 63, 64, 65, 1024, 1025, 4096, 5000])
def test_packed_inputs_can_be_hashed_in_place(length):
    for count in [*range(35), 300]:
        data = random.Random(count).randbytes(count * length)
        buffer = ctypes.create_string_buffer(data)
        hash_packed(KEY, buffer, length, count, buffer)
        digests = b"".join(expected(cut(data, length)))
        assert buffer.raw[:-1] == digests + data[len(digests) :]


@on_each_path
def test_root_of_digests_takes_them_as_leaves():
    for count in [*range(70), 1500]:
        digests = random.Random(count).randbytes(32 * count)
        out = ctypes.create_string_buffer(32)
        root_of_digests(ctypes.create_string_buffer(digests), count, out)
        assert out.raw == root_by_appending(cut(digests, 32))


@on_each_path
@pytest.mark.parametrize("count", [1023, 1024, 1025, 2048, 3072, 3073, 6144, 7500])
def test_roots_across_windows(count):
    data = random.Random(count).randbytes(32 * count - 5)
    leaves = cut(data, 32)
    assert Packed(data, 32).root() == Listed(leaves).root() == root_by_appending(leaves)
    assert cut(Packed(data, 32).digests(KEY), 32) == expected(leaves)


def test_threads_hash_at_once():
    rng = random.Random(3)
    batches = [[rng.randbytes(rng.randrange(3000)) for _ in range(1000)] for _ in range(8)]
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(hash_each, [KEY] * len(batches), batches))
    assert answers == [expected(batch) for batch in batches]


def test_inputs_may_be_any_buffer():
    inputs = [b"one", bytearray(b"two"), memoryview(b"three")]
    assert hash_each(KEY, inputs) == expected(inputs)


@pytest.mark.parametrize("item", ["text", 5, None])
def test_other_inputs_are_refused(item):
    with pytest.raises(TypeError, match="bytes-like"):
        hash_each(KEY, [b"", item])


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="32 bytes, not 31"):
        hash_each(KEY[1:], [b""])
    with pytest.raises(ValueError, match="at least 1 byte"):
        Packed(b"data", 0)
    with pytest.raises(ValueError, match="gaps"):
        Packed(memoryview(b"data")[::2], 1)
    with pytest.raises(SionError, match="does not exist"):
        merkle.use_path("mmx")
