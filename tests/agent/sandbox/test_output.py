import pytest

from sion.agent.redaction import Redactor
from sion.agent.sandbox import Finished
from sion.agent.sandbox.output import OUTPUT_BYTES_MAX, Capture, shown

SECRET = "QWERTYUIOPASDFGHJKLZXCVBNM"


def captured(content):
    capture = Capture()
    for start in range(0, len(content), 50_000):
        capture.add(content[start : start + 50_000])
    return capture


def test_only_sections_with_content_are_shown():
    assert Finished(0).text == "exit status 0\n"
    assert Finished(0, "a\n").text == "exit status 0\n--- stdout\na\n"
    assert Finished(2, "a", "b\n").text == "exit status 2\n--- stdout\na\n--- stderr\nb\n"
    assert Finished(None, "", "b").text == "timed out\n--- stderr\nb"


@pytest.mark.parametrize("sizes", [(60_000, 5000), (5000, 60_000), (OUTPUT_BYTES_MAX, 0)])
def test_what_fits_is_whole(sizes):
    assert tuple(map(len, shown(*(captured(b"x" * size) for size in sizes), str))) == sizes


@pytest.mark.parametrize("size", [40_000, 3_000_000])
@pytest.mark.parametrize("filler", ["é".encode(), b"\xff"])
def test_both_ends_of_both_streams_are_kept_within_the_limit(size, filler):
    content = b"first" + filler * size + b"last"
    streams = shown(captured(content), captured(content), str)
    assert sum(len(text.encode()) for text in streams) <= OUTPUT_BYTES_MAX
    for text in streams:
        assert (text[:5], text[-4:]) == ("first", "last")
        assert f"there were {len(content)} bytes" in text


@pytest.mark.parametrize("repeats", [3000, 20_000])
@pytest.mark.parametrize("padding", [0, 7, 100])
def test_no_cut_leaves_part_of_a_secret(repeats, padding):
    content = (b"." * padding + SECRET.encode()) * repeats
    text, _ = shown(captured(content), Capture(), Redactor([("key", SECRET)]))
    assert not set(text) & set(SECRET)
