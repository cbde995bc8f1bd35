"""Fetching what a URL names: as text if it is that, and else as a file."""

import asyncio
import re
from collections.abc import Callable

import aiohttp
from msgspec import Struct

from sion.addresses import Guard
from sion.agent.web import bodies
from sion.agent.web.bodies import BadBody, quoted

PAGE_BYTES_MAX = 5 << 20
DOWNLOAD_BYTES_MAX = 25 << 20

_ERROR_BYTES_MAX = 64 << 10
_HEADERS = bodies.HEADERS | {"Accept": "text/markdown, text/html;q=0.9, */*;q=0.8"}
_HTML = ("text/html", "application/xhtml+xml")
_TEXT = re.compile(
    r"text/.*|.*\+(json|xml|yaml)"
    r"|application/(x-)?((nd)?json|jsonl|xml|yaml|toml|(java|ecma)script|sh|sql)"
)
_UNSTATED = "application/octet-stream"


class Page(Struct, frozen=True):
    url: str
    """Where the redirects ended."""
    text: str
    cut: str | None
    """Why the text ends early, if it does."""


class Download(Struct, frozen=True):
    name: str
    """As the server offers it, so not yet safe as a file's name."""
    media_type: str
    content: bytes


async def fetch(
    guard: Guard, url: str, *, downloads: bool, on_contact: Callable[[], None]
) -> Page | Download:
    """Once `on_contact` has been called, an error may quote a server."""
    async with guard.get(url, bodies.timeout(), _HEADERS, on_contact) as response:
        on_contact()
        if not 200 <= response.status < 300:
            raise BadBody(await _complaint(response))
        media_type = _media_type(response)
        to_save = downloads and _is_meant_as_file(response)
        if not to_save and not (_TEXT.fullmatch(media_type) or media_type == _UNSTATED):
            raise _not_text(media_type)
        too_large = BadBody(f"it is larger than a download's {DOWNLOAD_BYTES_MAX} bytes at most")
        if to_save and (response.content_length or 0) > DOWNLOAD_BYTES_MAX:
            raise too_large
        bytes_max = DOWNLOAD_BYTES_MAX if to_save else PAGE_BYTES_MAX
        body, whole = await bodies.read_body(response, bytes_max)
    if not to_save and (page := await asyncio.to_thread(_as_page, response, body, whole)):
        return page
    if not downloads:
        raise _not_text(media_type)
    if not whole:
        raise too_large if to_save else BadBody(f"it is no text, and over {bytes_max} bytes")
    return Download(_file_name(response), quoted(media_type, 80), body)


def _media_type(response: aiohttp.ClientResponse) -> str:
    # aiohttp reads this header with the `email` package, which fails on some that servers send.
    return response.headers.get("Content-Type", "").partition(";")[0].strip().lower() or _UNSTATED


def _charset(response: aiohttp.ClientResponse) -> str | None:
    named = re.search(r"(?i)charset=[\"']?([\w-]+)", response.headers.get("Content-Type", ""))
    return named[1] if named else None


def _is_meant_as_file(response: aiohttp.ClientResponse) -> bool:
    if response.headers.get("Content-Disposition", "").lower().startswith("attachment"):
        return True
    return "Content-Type" in response.headers and not _TEXT.fullmatch(_media_type(response))


def _not_text(media_type: str) -> BadBody:
    return BadBody(
        f"it is {quoted(media_type, 80)} and not text; saving it needs a workspace (--workspace)"
    )


def _as_page(response: aiohttp.ClientResponse, body: bytes, whole: bool) -> Page | None:
    """None for binary data."""
    # lxml takes a while to load, so that too happens off the loop.
    from sion.agent.web.html_text import html_text

    media_type, url = _media_type(response), str(response.url)
    is_html = media_type in _HTML or (
        media_type == _UNSTATED and bool(re.search(rb"(?i)<(!doctype )?html", body[:512]))
    )
    markup = is_html or media_type.endswith("xml")
    text = bodies.decode(body, _charset(response), markup=markup, whole=whole)
    if not is_html and "\0" in text[:8192]:
        return None
    cut = None if whole else f"it is larger than {PAGE_BYTES_MAX} bytes"
    if is_html:
        text, ended = html_text(text, url)
        cut = ended or cut
    return Page(url, bodies.visible(text), cut)


async def _complaint(response: aiohttp.ClientResponse) -> str:
    status = f"it answered HTTP {response.status} {quoted(response.reason or '', 80)}".rstrip()
    try:
        body, _ = await bodies.read_body(response, _ERROR_BYTES_MAX)
    except (BadBody, *bodies.EXCHANGE_ERRORS):
        return status
    page = await asyncio.to_thread(_as_page, response, body, True)
    return f"{status}: {quoted(page.text, 500)}" if page and page.text.strip() else status


def _file_name(response: aiohttp.ClientResponse) -> str:
    offered = re.search(
        r"""(?i)filename\*?=(?:utf-8'')?("[^"]*"|[^;]*)""",
        response.headers.get("Content-Disposition", ""),
    )
    return offered[1].strip('"') if offered else response.url.path
