"""Telling what a mail's sender wrote from what they quote, by its shape and in any language."""

import itertools
import re

_BROKEN_ADDRESS = re.compile(r"(<[^\s<>]{1,254}@[^\s<>]{1,254})\n>")
_FIELD = r"\*?[^\W\d][\w -]{0,20}\*?[:：]"
# As Outlook and forwards have it: perhaps a rule, and then the earlier mail's own headers.
_EARLIER_MAIL = re.compile(
    rf"^(?:[-_]{{4}}.{{0,80}}\n\s{{0,4}})?{_FIELD}.{{0,200}}@.{{0,200}}\n(?:{_FIELD}.*\n){{2}}"
    r"|^-{4,20} ?[^\W\d_][\w ]{4,40}-{4,20} *\n(?=\s{0,4}" + _FIELD + ")"
    r"|^_{20,80}\n(?=" + _FIELD + ")",
    re.MULTILINE,
)
_SIGNATURE = re.compile(r"^-- $", re.MULTILINE)
_COMMAND = re.compile(r"[/!][a-z]+(?: \S+)?(?= *\n\s*\n)", re.IGNORECASE)
_DATE = re.compile(r"20\d\d|\d:\d\d")
_ATTRIBUTION_LINES_MAX = 3


def split(text: str) -> tuple[str, str]:
    """The sender's own words, and the rest. A quote that is answered below stays in the first."""
    text = _BROKEN_ADDRESS.sub(r"\1>", text) + "\n"
    found = _EARLIER_MAIL.search(text) or _SIGNATURE.search(text)
    if found and (signature := _SIGNATURE.search(text, 0, found.start())):
        found = signature
    end = found.start() if found else len(text)
    lines = text[:end].split("\n")
    count = len(lines)
    while count and lines[count - 1].lstrip()[:1] in ("", ">"):
        count -= 1
    if any(line.strip() for line in lines[count:]):
        count -= _attribution_length(lines[:count])
    own = "\n".join(lines[:count]).lstrip()
    rest = "\n".join(lines[count:]) + text[end:]
    if command := _COMMAND.match(own):  # so that no `Sent from my phone` is its argument
        own, rest = command[0], f"{own[command.end() :]}\n{rest}"
    return own.strip(), rest.strip()


def _attribution_length(lines: list[str]) -> int:
    """In lines, of an ending such as `On 3 May, Dana <dana@example.org> wrote:`."""
    if not (lines and lines[-1].rstrip().endswith((":", "："))):
        return 0
    paragraph = list(itertools.takewhile(str.strip, lines[::-1][:_ATTRIBUTION_LINES_MAX]))
    if not any("@" in line or _DATE.search(line) for line in paragraph):
        return 0
    # It starts with a date, and may have been wrapped.
    undated = (" ".join(word for word in line.split() if "@" not in word) for line in paragraph)
    return next((count for count, line in enumerate(undated, 1) if re.search(r"\d", line)), 1)
