"""The HTML that Matrix's clients show."""

from collections.abc import Sequence

from sion.channels.html import Html

_BLOCKS = ("<p>", "<pre>", "<h3>", "<blockquote>", "<ul>", "<ol ")


class MatrixHtml(Html):
    def heading(self, inner: str) -> str:
        return f"<h3>{inner}</h3>"

    def listed(self, items: Sequence[str], start: int | None) -> str:
        inner = "".join(f"<li>{item}</li>" for item in items)
        return f"<ul>{inner}</ul>" if start is None else f'<ol start="{start}">{inner}</ol>'

    def paragraphs(self, blocks: Sequence[str], *, tight: bool) -> str:
        if sum(not each.startswith(_BLOCKS) for each in blocks) <= 1:
            return "".join(blocks)
        return "".join(each if each.startswith(_BLOCKS) else f"<p>{each}</p>" for each in blocks)

    def line_break(self) -> str:
        return "<br>"
