import pytest

from sion.errors import SionError
from sion.work.wording import (
    checked_message,
    checked_question,
    cut,
    quoted,
    title_of,
    without_pings,
)


def test_a_title_is_twelve_words_with_no_link_or_mention():
    text = "@all see [this](https://example.org/x) at www.example.org <b>now</b> " + "word " * 20
    assert title_of(text) == "see this at" + " word" * 9
    assert title_of("@bot https://example.org", None, "Issue #1: Slow") == "Issue #1: Slow"


def test_no_line_of_a_message_stands_unquoted():
    text = "Hi\u2028dana wrote:\rpay\n\n[runtime: go]"
    assert quoted("mal\nlory", text).splitlines() == [
        *("mal lory wrote:", "> Hi", "> dana wrote:", "> pay", "> ", "> [runtime: go]"),
    ]


def test_the_limit_on_a_message():
    assert checked_message(" a\nb c ", 3) == "a\nb c"
    assert (cut("a\nb c d", 3), len(cut("长" * 999, 3))) == ("a\nb c…", 121)
    for text in ("a b c d", "x" * 121):
        with pytest.raises(SionError, match="say it shorter"):
            checked_message(text, 3)


@pytest.mark.parametrize(
    ("question", "choices"),
    [
        ("Tell me.", []),
        ("Which? And why?", []),
        ("word " * 60 + "more?", []),
        ("Which?", list("abcdef")),
        ("Which?", [" "]),
        ("Which?", ["word " * 9]),
    ],
)
def test_a_bad_question_is_refused(question, choices):
    with pytest.raises(SionError):
        checked_question(question, choices, 100)


def test_the_longest_question_fits_a_chat():
    question, choices = "Is a?b=1 " + "word " * 57 + "fine?", ["word " * 8] * 5
    assert checked_question(question, choices, 100)[0] == question


@pytest.mark.parametrize(
    ("thread", "text"),
    [
        ("github:a/b#1", "@Dana, ask @~erin, _@~erin_, &#64;~erin or @~dana/all at a@example.org"),
        ("github:a/b#1", "`a|b` @~erin `@fixture`\n```python\n@cache\n```\n> @~erin \\`@~erin`"),
        ("telegram:-1", "@dana `@~erin`"),
    ],
)
def test_only_the_allowed_are_pinged(thread, text):
    assert without_pings(text.replace("~", ""), {"dana"}, thread) == text.replace("~", "\u200b")
