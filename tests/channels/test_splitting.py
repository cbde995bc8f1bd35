import pytest
from hypothesis import given
from hypothesis import strategies as st

from sion.channels.markup import Markup, fenced
from sion.channels.splitting import Limit, chunks_of, utf8_length, utf16_length

WHOLE = ["a", " ", "🌱", "e\u0301", "🇩🇪", "👨‍👩‍👧", "👍🏽", "\\.", "\\\\"]


class Escaping(Markup):
    def text(self, raw):
        return raw.replace(".", "\\.")

    def block(self, raw, language):
        return fenced(raw, language)


def texts(markdown, size_max, **limit):
    return [each.text for each in chunks_of(markdown, Escaping(), Limit(size_max, **limit))]


@pytest.mark.parametrize(
    ("markdown", "size_max", "expected"),
    [
        (" \n", 9, []),
        ("🌱" * 2100, 4096, ["🌱" * 2048, "🌱" * 52]),
        ("one two\r\nsix ten", 12, ["one two", "six ten"]),
        ("a\none two three", 12, ["a\none two", "three"]),
        ("one two\n\nsix\nten", 14, ["one two", "six\nten"]),
        ("a bcdefghi", 8, ["a bcdefg", "hi"]),
        ("```py\na\nb\n```\nend", 13, ["```py\na\nb\n```", "end"]),
        ("```py\na = 1\nb = 2\n```", 16, ["```py\na = 1\n```", "```py\nb = 2\n```"]),
    ],
    ids=range(8),
)
def test_where_chunks_end(markdown, size_max, expected):
    assert texts(markdown, size_max) == expected


def test_a_chunk_is_measured_once_it_is_escaped():
    chunks = texts("a." * 2040, 4096)
    assert (len(chunks), "".join(chunks)) == (2, "a\\." * 2040)
    assert max(map(len, chunks)) <= 4096


def test_each_part_of_a_long_block_has_its_fences():
    chunks = texts("Here:\n```python\n" + "n += 1\n" * 400 + "```\nDone.", 2000)
    assert all(len(each) <= 2000 and each.count("```") == 2 for each in chunks)
    assert "".join(chunks).count("n += 1\n") == 400
    assert chunks[-1].endswith("```\n\nDone\\.")


def test_a_line_is_a_message_where_the_service_has_no_others():
    limit = {"measure": utf8_length, "by_line": True}
    assert texts("a\rb\n\n```\n c\n```\néé éé", 6, **limit) == [
        "a",
        "b",
        "```",
        " c",
        "```",
        "éé",
        "éé",
    ]


@given(st.lists(st.sampled_from(WHOLE), max_size=40), st.integers(8, 20))
def test_no_grapheme_or_escape_is_cut(pieces, size_max):
    wholes = {"".join(pieces[a:b]) for b in range(len(pieces) + 1) for a in range(b)}
    assert {each.source for each in chunks_of("".join(pieces), Markup(), Limit(size_max))} <= wholes


@given(
    st.lists(st.sampled_from(["x", "x", " ", "\n", "```", "~~~~", "*", "> ", "- ", "|", "\ud800"])),
    st.integers(60, 90),
)
def test_any_text_fits_and_loses_no_letter(pieces, size_max):
    markdown = "".join(piece + "\n" * (piece[0] in "`~") for piece in pieces * 8)
    chunks = texts(markdown, size_max)
    assert all(0 < utf16_length(each) <= size_max for each in chunks)
    assert "".join(chunks).count("x") == markdown.count("x")
