"""Telegram's HTML, in which nothing calls anyone."""

import re
from html import escape

from sion.channels.markup import Markup
from sion.channels.splitting import utf16_length

TEXT_UNITS_MAX = 4096
TAGS_MAX = 50
"""Telegram ignores entities past the hundredth, and one tag may cut another in two."""

# A name may also go on behind a tag.
_NAME = re.compile(r"(?<!\w)@(?:\w+|\Z)", re.ASCII)


def size_of(html: str) -> int:
    """A message with too many tags counts as too long."""
    return max(utf16_length(html), html.count("</") * TEXT_UNITS_MAX // TAGS_MAX)


class Html(Markup):
    def text(self, raw: str) -> str:
        """Telegram makes a mention of every @name, unless it is marked as code."""
        return _NAME.sub(r"<code>\g<0></code>", escape(raw, quote=False))

    def strong(self, inner: str, written: str) -> str:
        is_name = written == "__" and inner.isidentifier()
        return f"__{inner}__" if is_name else _tagged("b", inner)

    def emphasis(self, inner: str, written: str) -> str:
        return _tagged("i", inner)

    def struck(self, inner: str) -> str:
        return _tagged("s", inner)

    def code(self, raw: str) -> str:
        return _tagged("code", escape(raw, quote=False))

    def block(self, raw: str, language: str) -> str:
        inner = escape(raw, quote=False)
        if language:
            inner = _tagged("code", inner, f' class="language-{language}"')
        return _tagged("pre", inner)

    def link(self, inner: str, url: str) -> str:
        if not url.lower().startswith("http"):
            return super().link(inner, url)
        # A link holds neither code nor another link, and a name in it is no mention.
        words = re.sub("</?(?:code|a)[^>]*>", "", inner).strip()
        return _tagged("a", words or escape(url, quote=False), f' href="{escape(url)}"')

    def quote(self, inner: str) -> str:
        return _tagged("blockquote", re.sub("</?blockquote>", "", inner))


def _tagged(tag: str, inner: str, attributes: str = "") -> str:
    """Telegram refuses a message that has only tags."""
    return f"<{tag}{attributes}>{inner}</{tag}>" if inner.strip() else inner
