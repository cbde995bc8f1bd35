import array
import mmap
import random
import tracemalloc

import pytest

from sion.crypto import merkle
from sion.crypto.bundle import (
    PATH_BYTES_MAX,
    BundleError,
    bundle_root,
    decode_bundle,
    encode_bundle,
)


@pytest.mark.parametrize("size", [0, 1, 4095, 4096, 4097, 3 * 4096, 1025 * 4096 + 7])
def test_the_root_is_over_leaves_of_4096_bytes(size):
    data = random.Random(size).randbytes(size)
    frontier = merkle.Frontier()
    for start in range(0, size, 4096):
        frontier.append(data[start : start + 4096])
    assert bundle_root(data) == frontier.root


def test_any_buffer_has_the_root_of_its_bytes(tmp_path):
    data = random.Random(0).randbytes(20_000)
    path = tmp_path / "bundle"
    path.write_bytes(data)
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        table = memoryview(data).cast("B", (100, 200))
        buffers = [mapped, bytearray(data), array.array("I", data), table]
        assert {bundle_root(buffer) for buffer in buffers} == {bundle_root(data)}


def test_the_root_takes_no_memory_in_proportion_to_the_data():
    data = bytearray(32 << 20)
    tracemalloc.start()
    try:
        bundle_root(data)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 64 << 10


def test_the_encoding_is_pinned_and_sorted_by_path():
    files = {"a/b": b"hello", "Z": b""}
    assert encode_bundle(files) == (
        b"sion bundle\0" b"\1" b"\2\0\0\0"
        b"\1\0" b"\0\0\0\0\0\0\0\0" b"Z"
        b"\3\0" b"\5\0\0\0\0\0\0\0" b"a/b" b"hello"
    )  # fmt: skip
    assert encode_bundle(dict(reversed(files.items()))) == encode_bundle(files)


def test_different_files_never_share_an_encoding():
    sets = [{}, {"a": b""}, {"A": b""}, {"a": b"b"}, {"ab": b""}, {"a": b"", "b": b""}]
    assert len({encode_bundle(files) for files in sets}) == len(sets)


def test_ordinary_names_are_accepted():
    paths = [".env", "a..b", "my notes.md", "src/a", "src/a.py", "src.py", "x" * PATH_BYTES_MAX]
    encoded = encode_bundle(dict.fromkeys(paths, b""))
    assert all(path.encode() in encoded for path in paths)


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ([""], "is empty"),
        (["/notes"], "is absolute"),
        (["C:/notes"], "is absolute"),
        (["a\\b"], "backslash"),
        ([".."], "leaves its folder"),
        (["a/../b"], "leaves its folder"),
        (["./a"], "empty or '.' part"),
        (["a//b"], "empty or '.' part"),
        (["a/"], "empty or '.' part"),
        (["café"], "printable ASCII"),
        (["a\n"], "printable ASCII"),
        (["a\x7f"], "printable ASCII"),
        (["x" * (PATH_BYTES_MAX + 1)], "shorten it"),
        (["README", "other", "readme"], "'README' and 'readme' differ only in case"),
        (["a", "a.txt", "A/b"], "'a' is both a file and a folder"),
    ],
)
def test_bad_paths_are_refused(paths, message):
    with pytest.raises(BundleError, match=message):
        encode_bundle(dict.fromkeys(paths, b""))


FILES = {"a/b.txt": b"one", "a/c": b"", "zz/y": b"\0\xff"}


@pytest.mark.parametrize("files", [{}, FILES])
def test_decoding_gives_the_files_back(files):
    assert decode_bundle(encode_bundle(files)) == files


def test_a_bundle_of_any_other_length_is_refused():
    bundle = encode_bundle(FILES)
    for changed in (bundle + b"\0", *(bundle[:end] for end in range(len(bundle)))):
        with pytest.raises(BundleError):
            decode_bundle(changed)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"zz/y", b"../y", "leaves its folder"),
        (b"zz/y", b"/etc", "is absolute"),
        (b"zz/y", b"zz/\xff", "outside printable ASCII"),
        (b"zz/y", b"00/y", "one encoding"),
        (b"a/c", b"a/B", "one encoding"),
        (b"bundle\0\1", b"bundle\0\2", "has version 2"),
        (b"\1\3\0\0\0", b"\1\xff\xff\xff\xff", "cut short"),
        (b"\3" + bytes(7) + b"a/b", b"\xff" * 8 + b"a/b", "cut short"),
    ],
)
def test_decoding_refuses_what_encoding_would_not_write(old, new, cause):
    with pytest.raises(BundleError, match=cause):
        decode_bundle(encode_bundle(FILES).replace(old, new))
