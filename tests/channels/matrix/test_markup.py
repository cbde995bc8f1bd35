import pytest

from sion.channels.matrix import MESSENGER


@pytest.mark.parametrize(
    ("markdown", "html"),
    [
        ("*a* ~~b~~ `<c>` __init__", "<em>a</em> <del>b</del> <code>&lt;c&gt;</code> __init__"),
        ("a\nb\n\nc", "<p>a<br>b</p><p>c</p>"),
        (
            "# T\n> q\n\n3. x\n   - y",
            '<h3>T</h3><blockquote>q</blockquote><ol start="3"><li>x<ul><li>y</li></ul></li></ol>',
        ),
        ('```py"><b\n1 < 2\n```', '<pre><code class="language-py">1 &lt; 2</code></pre>'),
        (
            "![](https://a.example/?a&b)",
            '<a href="https://a.example/?a&amp;b">https://a.example/?a&amp;b</a>',
        ),
        ("<img src=x> [a](mxc://b/c)", "&lt;img src=x&gt; a (mxc://b/c)"),
    ],
)
def test_markdown_becomes_html_and_text_stays_text(markdown, html):
    assert MESSENGER.markup.render(markdown) == html


@pytest.mark.parametrize(
    "room", ["!abcDEF:example.org:8448", "!Nhcu5BS-UMnFX7hBVfVSoXiD7OgH6iRT_xyIuqDnpYQ"]
)
def test_a_room_is_named_by_its_id_with_or_without_a_server(room):
    assert MESSENGER.parse_chat(f" Matrix:{room}") == MESSENGER.parse_chat(room) == room
