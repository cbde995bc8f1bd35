import pytest
from hypothesis import given
from hypothesis import strategies as st

from sion.agent.web import html_text as module
from sion.agent.web.html_text import html_text

URL = "https://docs.example/guide/start"
PAGE = """<!doctype html><html><head><meta charset="latin-1"><title> The
guide </title><style>p {}</style><script>if (a < b) say("<p>no</p>")</script></head>
<body><nav><a href="/">Home</a></nav><h1>Caf&eacute; <a href="#top">rules</a></h1>
<p>Read <a href="../faq?a=1&amp;b=2">the <b>FAQ</b></a>, then
   run <code>make</code>.<br>It was <del>9</del> 10<sup>2</sup> €.<!-- a comment -->
<ol start=3><li><p>one</p><li>two<ul><li>inner<br>line<li></ul></ol>
<blockquote>said<br>twice</blockquote>
<pre><code>
def f():
    return <span>"```"</span> &lt; 1
</code></pre>
<table><tr><th>Plan<th colspan=2>Price
<tr><td rowspan=2><p>Small</p><td><td>5<tr><td>a<br>b<td></table>
<img src=x.png alt="a chart"><a href="javascript:go()">go</a><a href="/empty"></a>
"""
TEXT = """Title: The guide

# Café rules

Read [the FAQ](https://docs.example/faq?a=1&b=2), then run `make`.
It was ~~9~~ 10^2 €.

3. one

4. two
   - inner
     line

> said
> twice

````
def f():
    return "```" < 1
````

| Plan | Price |  |
| Small |  | 5 |
|  | a b |  |

(image: a chart)go"""


def test_a_page_keeps_its_structure():
    assert html_text(PAGE, URL) == (TEXT, None)


@pytest.mark.parametrize(
    "hidden",
    [
        "<div hidden><div>no</div>no</div>",
        "<span aria-hidden=TRUE>no</span>",
        "<span style='color: red; DISPLAY : none !important'>no</span>",
        "<span style='visibility:hidden'>no</span>",
        "<span style='font-size:0px;'>no</span>",
        "<div role=navigation>no</div>",
        "<template><p>no</p></template>",
        "<svg><title>no</title></svg>",
        "<dialog>no</dialog>",
        "<input hidden><script>'</div>no'</script>",
    ],
)
def test_what_a_reader_would_not_see_is_dropped(hidden):
    assert html_text(f"<div>one {hidden} two</div>", URL) == ("one two", None)


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("", ""),
        ("<!-- only -->", ""),
        ("<body style='display:none'><p style='font-size:0.9em'>seen", "seen"),
        ("<title>t</title><main>no body</main>", "Title: t\n\nno body"),
        ("<html><body>in</body></html><p>after", "in\n\nafter"),
        ("<?xml version='1.0' encoding='latin-1'?><p>é", "é"),
        ("<base href='//cdn.example/a/'><a href=b>c</a>", "[c](https://cdn.example/a/b)"),
        ("<a href='http://['>broken</a> <a href>bare</a>", "broken bare"),
        ("<p>a" * 2000, "\n\n".join("a" * 2000)),
        ("<p>" + "€" * 20_000, "€" * 20_000),
        ("<table><td><h2>Layout</h2><pre>a\n b</pre></table>", "## Layout\n\n```\na\n b\n```"),
    ],
    ids=range(11),
)
def test_careless_html_is_read(html, text):
    assert html_text(html, URL) == (text, None)


def test_deep_nesting_ends_the_text():
    assert html_text("<div>" * 900 + "deep", URL) == ("deep", None)
    assert html_text("before" + "<div>" * 500_000 + "deep", URL) == (
        "before",
        "it nests more than 1000 elements deep",
    )


@pytest.mark.parametrize(
    "html",
    [
        f"<base href=/{'x' * 1900}/>" + "<a href=a>a</a>" * 10_000,
        "<table><tr>" + "<td rowspan=99999>a" * 100 + "<tr><td>a" * 20_000,
    ],
    ids=["links", "cells"],
)
def test_a_small_page_cannot_grow_without_bound(html, monkeypatch):
    monkeypatch.setattr(module, "CHARACTERS_MAX", 100_000)
    text, cut = html_text(html, URL)
    assert len(text) < 103_000
    assert cut == "its text is longer than 100000 characters"


def test_parsing_has_a_deadline(monkeypatch):
    monkeypatch.setattr(module, "PARSING_SECONDS_MAX", -1)
    assert "takes over" in html_text("<p>slow", URL)[1]


TAGS = "a b blockquote br code div h1 li ol p pre table td th tr ul sup"
PIECES = [f"<{end}{tag}>" for tag in TAGS.split() for end in ("", "/")]


@given(st.lists(st.sampled_from(PIECES)))
def test_no_tangle_of_tags_loses_a_word(tags):
    words = [f"w{number}x" for number in range(len(tags))]
    text, cut = html_text("".join(map("".join, zip(tags, words, strict=True))), URL)
    assert cut is None
    assert sorted(words, key=text.index) == words


def test_every_line_of_quoted_code_is_quoted():
    text, _ = html_text("<p>No.</p><blockquote><pre>a\nb</pre></blockquote>", "")
    assert text == "No.\n\n> ```\n> a\n> b\n> ```"
