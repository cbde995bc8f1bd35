"""The process as people wrote it down: Markdown pages, which an agent only ever reads."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from sion.errors import SionError
from sion.store.files import sion_home
from sion.text import read_text

PAGES_MAX = 64
PAGE_BYTES_MAX = 128 << 10


class NoPage(SionError):
    pass


class Page(NamedTuple):
    name: str
    """Its path within the handbook, in lower case."""
    text: str


class Role(NamedTuple):
    pages: list[Page]
    """The role page, and then those that it links to."""
    faults: list[str]
    """Why a page is not among them."""


def handbook_folder() -> Path:
    return sion_home() / "handbook"


def role_page(profile: str) -> str:
    return f"roles/{profile}.md"


def role_of(profile: str, workspace: str | None = None) -> Role:
    """It blocks, as does everything here."""
    role = Role([], [])
    if _find(first := role_page(profile)) is None:
        return role
    if workspace and _overlap(handbook_folder().resolve(), Path(workspace).resolve()):
        fault = "the agent could edit the handbook, so it is not read; move it out of the workspace"
        return Role([], [fault])
    names = [first]
    for name in names:
        try:
            role.pages.append(page := read_page(name))
        except SionError as error:
            role.faults.append(str(error))
            continue
        if name == first:
            linked = [each for each in dict.fromkeys(_links(page)) if each != first]
            names += linked[:PAGES_MAX]
            if len(linked) > PAGES_MAX:
                role.faults.append(f"{first} links to over {PAGES_MAX} pages; join some of them")
    return role


def carried(profile: str, workspace: str | None = None) -> list[Page]:
    return role_of(profile, workspace).pages


def read_page(name: str) -> Page:
    if (path := _find(name := posixpath.normpath(name.strip().lower()))) is None:
        raise NoPage(f"there is no page {name[:200]!r} in {handbook_folder()}")
    return Page(name, read_text(path, "the handbook's page", PAGE_BYTES_MAX).strip())


def _find(name: str) -> Path | None:
    """In any letter case, since links that work on one file system must work on all."""
    path = folder = handbook_folder()
    try:
        for part in name.split("/"):
            path = min(each for each in path.iterdir() if each.name.lower() == part)
        is_inside = path.resolve().is_relative_to(folder.resolve())
    except (OSError, RuntimeError, ValueError):
        return None
    return path if is_inside and name.endswith(".md") and path.is_file() else None


def _links(page: Page) -> Iterator[str]:
    from markdown_it import MarkdownIt

    for block in MarkdownIt().enable("table").parse(page.text):
        for token in block.children or ():
            with suppress(ValueError):
                url = urlsplit(str(token.attrs.get("href", "")))
                if not (url.scheme or url.netloc) and url.path.lower().endswith(".md"):
                    path = posixpath.join(posixpath.dirname(page.name), unquote(url.path).lower())
                    yield posixpath.normpath(path).lstrip("/")


def _overlap(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)
