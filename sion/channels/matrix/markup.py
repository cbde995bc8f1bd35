"""The HTML that Matrix's clients show."""

from collections.abc import Sequence
from html import escape

from sion.channels.markup import Markup

_BLOCKS = ("<p>", "<pre>", "<h3>", "<blockquote>", "<ul>", "<ol ")


class Html(Markup):
    def text(self, raw: str) -> str:
        return escape(raw, quote=False)

    def strong(self, inner: str, written: str) -> str:
        return f"__{inner}__" if written == "__" else f"<strong>{inner}</strong>"

    def emphasis(self, inner: str, written: str) -> str:
        return f"<em>{inner}</em>"

    def struck(self, inner: str) -> str:
        return f"<del>{inner}</del>"

    def code(self, raw: str) -> str:
        return f"<code>{self.text(raw)}</code>"

    def block(self, raw: str, language: str) -> str:
        named = f' class="language-{language}"' * bool(language)
        return f"<pre><code{named}>{self.text(raw)}</code></pre>"

    def link(self, inner: str, url: str) -> str:
        return f'<a href="{escape(url)}">{inner or self.text(url)}</a>'

    def heading(self, inner: str) -> str:
        return f"<h3>{inner}</h3>"

    def quote(self, inner: str) -> str:
        return f"<blockquote>{inner}</blockquote>"

    def listed(self, items: Sequence[str], start: int | None) -> str:
        inner = "".join(f"<li>{item}</li>" for item in items)
        return f"<ul>{inner}</ul>" if start is None else f'<ol start="{start}">{inner}</ol>'

    def paragraphs(self, blocks: Sequence[str], *, tight: bool) -> str:
        if sum(not each.startswith(_BLOCKS) for each in blocks) <= 1:
            return "".join(blocks)
        return "".join(each if each.startswith(_BLOCKS) else f"<p>{each}</p>" for each in blocks)

    def line_break(self) -> str:
        return "<br>"
