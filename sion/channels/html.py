"""What the services that take HTML have in common."""

from html import escape

from sion.channels.markup import Markup


class Html(Markup):
    STRONG, EMPHASIS, STRUCK = "strong", "em", "del"

    def text(self, raw: str) -> str:
        return escape(raw, quote=False)

    def strong(self, inner: str, written: str) -> str:
        is_name = written == "__" and inner.isidentifier()
        return f"__{inner}__" if is_name else _tagged(self.STRONG, inner)

    def emphasis(self, inner: str, written: str) -> str:
        return _tagged(self.EMPHASIS, inner)

    def struck(self, inner: str) -> str:
        return _tagged(self.STRUCK, inner)

    def code(self, raw: str) -> str:
        return _tagged("code", escape(raw, quote=False))

    def block(self, raw: str, language: str) -> str:
        named = f' class="language-{language}"' * bool(language)
        return _tagged("pre", _tagged("code", escape(raw, quote=False), named))

    def link(self, inner: str, url: str) -> str:
        return _tagged("a", inner.strip() or escape(url, quote=False), f' href="{escape(url)}"')

    def quote(self, inner: str) -> str:
        return _tagged("blockquote", inner)


def _tagged(tag: str, inner: str, attributes: str = "") -> str:
    """A service may refuse a message that has only tags."""
    return f"<{tag}{attributes}>{inner}</{tag}>" if inner.strip() else inner
