"""Telegram's HTML, in which nothing calls anyone."""

import re
from html import escape

from sion.channels.html import Html
from sion.channels.markup import BARE_URL, SILENT_AT, Markup
from sion.channels.splitting import utf16_length

TEXT_UNITS_MAX = 4096
TAGS_MAX = 50
"""Telegram ignores entities past the hundredth, and one tag may cut another in two."""

# A name may also go on behind a tag.
_NAME = re.compile(r"(?<!\w)@(\w+|\Z)", re.ASCII)


def size_of(html: str) -> int:
    """A message with too many tags counts as too long."""
    return max(utf16_length(html), html.count("</") * TEXT_UNITS_MAX // TAGS_MAX)


class TelegramHtml(Html):
    STRONG, EMPHASIS, STRUCK = "b", "i", "s"

    def text(self, raw: str) -> str:
        """Telegram makes a mention of every @name, unless it is marked as code."""
        whole_urls = BARE_URL.sub(lambda url: _NAME.sub(r"%40\1", url[0]), raw)
        return _NAME.sub(r"<code>\g<0></code>", super().text(whole_urls))

    def link(self, inner: str, url: str) -> str:
        if not url.lower().startswith("http"):
            return Markup.link(self, inner, url)
        # A link holds neither code nor another link.
        words = re.sub("</?(?:code|a)[^>]*>", "", inner).strip() or escape(url, quote=False)
        # If Telegram finds the URL unsound it drops the link, and looks for names in its words.
        return super().link(words.replace("@", SILENT_AT), url)

    def quote(self, inner: str) -> str:
        return super().quote(re.sub("</?blockquote>", "", inner))
