import pytest

from sion.channels.markup import Markup, fenced


@pytest.mark.parametrize(
    ("markdown", "plain"),
    [
        ("# Title\n__init__ and 2*3*4, `a_b`", "Title\n\n__init__ and 2*3*4, `a_b`"),
        ("3. a\n   - b\n4. c", "3. a\n   - b\n4. c"),
        ("> a\n>\n> b", "> a\n>\n> b"),
        (
            "[docs](https://a.example/x) ![](https://a.example/i)",
            "docs (https://a.example/x) https://a.example/i",
        ),
        ("<b>a</b>\n[1]: https://a.example", "<b>a</b>\n[1]: https://a.example"),
        ("| a | bb |\n|---|---|\n| ccc | d |", "a    bb\nccc  d"),
        (fenced("a ``` *b*\n```"), "a ``` *b*\n```"),
    ],
)
def test_plain_text_keeps_every_word(markdown, plain):
    assert Markup().render(markdown) == plain


@pytest.mark.parametrize("opening", ["> ", "- ", "*a ", "[", "1. "])
def test_nesting_is_bounded(opening):
    assert "end" in Markup().render(opening * 3000 + "end" + " a*" * 3000)
