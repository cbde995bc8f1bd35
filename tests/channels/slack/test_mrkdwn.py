import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sion.channels.slack.mrkdwn import Mrkdwn, inert, readable

PIECES = ["<", ">", "!here", "@U1", "|", "&lt;", "`", "*", "[", "](", ")", "http://a.b", "\n", " "]
texts = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)


@pytest.mark.parametrize(
    ("markdown", "mrkdwn"),
    [
        ("# Plan\n**a** *b* ~~c~~ `d<e`", "*Plan*\n\n*a* _b_ ~c~ `d&lt;e`"),
        ("**a\nb**", "*a*\n*b*"),
        ("a < b && c > d &amp;lt;", "a &lt; b &amp;&amp; c &gt; d &amp;lt;"),
        ("See https://a.b/?c=1&d=2.", "See <https://a.b/?c=1&amp;d=2>."),
        ("[a > b](https://a.b/c|d)", "<https://a.b/c%7Cd|a &gt; b>"),
        ("<https://a.b>", "<https://a.b>"),
        ("[at https://a.b](https://c.d)", "<https://c.d|at https://a.b>"),
        ("[all](!channel)", "all (!channel)"),
        ("````py\n```\n<!here>\n````", "```\n``\u2060`\n&lt;!here&gt;\n```"),
        ("> a\n\n- b\n- c", "> a\n\n- b\n- c"),
    ],
)
def test_markdown_as_mrkdwn(markdown, mrkdwn):
    assert Mrkdwn().render(markdown) == mrkdwn


@given(texts)
def test_the_only_tags_are_links(markdown):
    assert "<" not in re.sub("<http://[^<>]*>", "", Mrkdwn().render(markdown))


@given(texts, texts)
def test_a_streams_text_only_grows_and_holds_nothing_live(start, more):
    assert (whole := inert(start + more)).startswith(inert(start))
    assert not re.search(r"<[!@h]|&lt|\]\(|://|a\.b", whole)


def test_mrkdwn_as_its_author_sees_it():
    said = (
        "<@U1> <@U2> <#C1|ops> <!here> <!subteam^S1|@ops> <http://a.b|a.b> <https://c.d|docs> "
        "<https://e.f?g&amp;h> <mailto:i@j.k|i@j.k> &amp;lt; &lt;b&gt;"
    )
    assert readable(said, {"U1": "Dana"}) == (
        "@Dana @U2 #ops @here @ops a.b docs (https://c.d) https://e.f?g&h i@j.k &lt; <b>"
    )
