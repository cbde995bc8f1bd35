import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from sion.channels.splitting import chunks_of
from sion.channels.telegram import MESSENGER
from tests.telegram_server import written

PIECES = ["@", "@dana", "dana", " ", "\n", "\n\n", "**", "_", "`", "```", "> ", "- ", "<b>", "&"]
LINKS = ["[", "](https://example.com)", "](tg://user?id=7)", "![", "](mailto:a@example.com)"]


def shown(markdown):
    chunks = chunks_of(markdown, MESSENGER.markup, MESSENGER.limit)
    return [written(chunk.text, "HTML") for chunk in chunks]


@pytest.mark.parametrize(
    ("markdown", "html"),
    [
        ("# Hi\n*a* ~~b~~ `<c>`", "<b>Hi</b>\n\n<i>a</i> <s>b</s> <code>&lt;c&gt;</code>"),
        ("<b>@dana</b> a@example.com", "&lt;b&gt;<code>@dana</code>&lt;/b&gt; a@example.com"),
        ("```py\na < b\n```", '<pre><code class="language-py">a &lt; b</code></pre>'),
        ("[`a`](https://example.com/?b&c)", '<a href="https://example.com/?b&amp;c">a</a>'),
        ("[you](tg://user?id=7)", "you (tg://user?id=7)"),
        ("https://example.com/@dana/a", "https://example.com/%40dana/a"),
        ("> a\n> > b", "<blockquote>a\n\nb</blockquote>"),
        ("__init__.py", "__init__.py"),
    ],
)
def test_markdown_becomes_html(markdown, html):
    assert MESSENGER.markup.render(markdown) == html


@pytest.mark.parametrize("text", ["🌱" * 2100, "a." * 2040, "a<" * 2040, "🌱@dana," * 150])
def test_chunks_fit_rejoin_and_call_nobody(text):
    messages = shown(text)
    assert "".join(message["text"] for message in messages) == text
    assert {entity["type"] for each in messages for entity in each["entities"]} <= {"code"}


@given(st.lists(st.sampled_from(PIECES + LINKS), max_size=20).map("".join))
@example("[@dana](http://a)")
@example("[](http://a/@dana)")
def test_telegram_takes_any_markdown_and_finds_no_mention(markdown):
    kinds = {entity["type"] for each in shown(markdown) for entity in each["entities"]}
    assert "mention" not in kinds
