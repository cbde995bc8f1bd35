import pytest
from hypothesis import given
from hypothesis import strategies as st

from sion.channels.splitting import split_text, utf16_length

WHOLE = ["a", " ", "\r\n", "🌱", "e\u0301", "🇩🇪", "👨‍👩‍👧", "👍🏽", "\\.", "\\\\", "\\🌱"]


@pytest.mark.parametrize(
    ("text", "units_max", "chunks"),
    [
        ("", 9, []),
        ("🌱" * 2100, 4096, ["🌱" * 2048, "🌱" * 52]),
        ("a\\." * 2040, 4096, ["a\\." * 1365 + "a", "\\." + "a\\." * 674]),
        ("one two\nsix ten", 12, ["one two\n", "six ten"]),
        ("a\none two three", 12, ["a\none two ", "three"]),
        ("a bcdefghi", 8, ["a bcdefg", "hi"]),
        ("👨‍👩‍👧", 4, ["👨‍", "👩‍", "👧"]),
    ],
    ids=range(7),
)
def test_where_chunks_end(text, units_max, chunks):
    assert split_text(text, units_max) == chunks


@given(st.lists(st.sampled_from(WHOLE), max_size=40), st.integers(8, 20))
def test_no_grapheme_or_escape_is_cut(pieces, units_max):
    starts = {"".join(pieces[:count]) for count in range(len(pieces) + 1)}
    chunks = split_text("".join(pieces), units_max)
    assert {"".join(chunks[:count]) for count in range(len(chunks) + 1)} <= starts


@given(st.text(st.characters() | st.sampled_from("\u0301\u200d\\\ud800")), st.integers(2, 9))
def test_any_text_fits_and_rejoins(text, units_max):
    chunks = split_text(text, units_max)
    assert "".join(chunks) == text
    assert all(0 < utf16_length(chunk) <= units_max for chunk in chunks)
