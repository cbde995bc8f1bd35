"""Discord's own kind of Markdown."""

import re
from urllib.parse import quote

from sion.channels.markup import BARE_URL, Markup

_SPECIAL = re.compile(r"[\\*_~`|<\[\]]|^[#>-]")


class DiscordMarkdown(Markup):
    def text(self, raw: str) -> str:
        """In a URL a backslash would be part of the link."""
        parts = BARE_URL.split(raw)
        parts[::2] = (_SPECIAL.sub(r"\\\g<0>", each) for each in parts[::2])
        return "".join(parts)

    def strong(self, inner: str, written: str) -> str:
        return rf"\_\_{inner}\_\_" if written == "__" else f"**{inner}**"

    def emphasis(self, inner: str, written: str) -> str:
        return f"*{inner}*"

    def code(self, raw: str) -> str:
        return f"`` {_parted(raw, 2)} ``" if "`" in raw else f"`{raw}`"

    def block(self, raw: str, language: str) -> str:
        return f"```{language}\n{_parted(raw, 3)}\n```"

    def link(self, inner: str, url: str) -> str:
        """Discord masks only a web link, and none whose words hold another."""
        if not inner or "://" in inner or not url.lower().startswith("http"):
            return super().link(inner, url)
        return f"[{inner}](<{quote(url, safe='%/:?#@!$&*+,;=')}>)"

    def heading(self, inner: str) -> str:
        return f"### {inner}"

    def quote(self, inner: str) -> str:
        return "\n".join(f"> {line}" for line in inner.split("\n"))


def _parted(raw: str, count: int) -> str:
    """Code has no escapes, so zero-width spaces break up the backticks that would end it."""
    return re.sub(f"`{{{count},}}", lambda run: "\u200b".join(run[0]), raw)
