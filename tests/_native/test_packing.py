import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sion._native.packing import pack, unpack

SIZE_MAX = 1 << 20


def plainly_unpacked(packed):
    """The format's rules, one at a time. None for what they refuse."""
    data, steps = b"", packed[4:]
    while len(steps) >= 4:
        count, copied, distance = steps[0], steps[1], int.from_bytes(steps[2:4], "little")
        literal, steps = steps[4 : 4 + count], steps[4 + count :]
        data += literal
        if len(literal) < count or not copied <= distance <= len(data):
            return None
        data += data[len(data) - distance :][:copied]
    return data if not steps and packed[:4] == len(data).to_bytes(4, "little") else None


def unpacked_or_none(packed):
    try:
        return unpack(packed, SIZE_MAX)
    except ValueError:
        return None


@st.composite
def repetitive(draw):
    words = draw(st.lists(st.binary(max_size=300), min_size=1, max_size=5))
    return b"".join(draw(st.lists(st.sampled_from(words), max_size=40)))


@given(repetitive())
def test_what_is_packed_comes_back(data):
    assert unpack(pack(data), len(data)) == plainly_unpacked(pack(data)) == data


@given(repetitive(), st.data())
def test_altered_bytes_are_read_by_the_rules(data, more):
    packed = bytearray(pack(data))
    packed[more.draw(st.integers(0, len(packed) - 1))] = more.draw(st.integers(0, 255))
    packed = bytes(packed[: len(packed) - more.draw(st.integers(0, 2))])
    assert unpacked_or_none(packed) == plainly_unpacked(packed)


def test_the_format_is_pinned():
    assert unpack(b"\7\0\0\0" + b"\3\2\3\0abc" + b"\0\2\5\0", 7) == b"abcabab"


@pytest.mark.parametrize(
    "packed",
    [
        b"",
        b"\1\0\0",
        b"\1\0\0\0",  # no steps for its size
        b"\1\0\0\0\2\0\0\0ab",  # more than its size
        b"\2\0\0\0\2\0\0\0a",  # literal bytes that are missing
        b"\3\0\0\0\1\2\1\0a",  # a copy that overlaps itself
        b"\2\0\0\0\1\1\2\0a",  # a copy from before the start
        b"\1\0\0\0\1\0\0\0a\0",  # part of a step
    ],
)
def test_damaged_bytes_are_refused(packed):
    assert unpacked_or_none(packed) is None


def test_a_size_past_the_limit_is_refused():
    with pytest.raises(ValueError, match="size that is allowed"):
        unpack(pack(bytes(101)), 100)


def test_repeats_shrink_and_noise_hardly_grows():
    noise = random.Random(1).randbytes(200_000)
    records = b"".join(noise[:100] + noise[at : at + 50] for at in range(0, 100_000, 50))
    for data, share in ((noise, 1.016), (noise * 2, 1.016), (records, 0.38), (bytes(70_000), 0.6)):
        assert len(pack(data)) <= share * len(data) + 8
        assert unpack(pack(data), SIZE_MAX) == data
