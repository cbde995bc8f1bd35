"""`fetch_url` and `web_search`. All that they bring back was written by strangers."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from aiohttp.abc import AbstractResolver

from sion.addresses import Guard, PrivateAddress, UrlRefused
from sion.agent.messages import Call
from sion.agent.policy import Effect
from sion.agent.tools import CallError, CallFailed, Output, Tool, object_schema
from sion.agent.web import search
from sion.agent.web.bodies import EXCHANGE_ERRORS, broken, quoted, unreachable
from sion.agent.web.pages import Download, Page, fetch
from sion.errors import SionError

PAGE_CHARACTERS = 60_000
PAGES_KEPT = 4
HITS_DEFAULT = 8

SaveDownload = Callable[[str, bytes], Awaitable[str]]


def web_tools(
    allow_private: Sequence[str],
    save_download: SaveDownload | None,
    resolver: AbstractResolver | None = None,
    *,
    sleep: search.Sleep = asyncio.sleep,
) -> list[Tool]:
    """`save_download` takes a file's name and content, and returns its path. This blocks."""
    fetcher = _Fetcher(Guard(private_hosts=allow_private, resolver=resolver), save_download)
    tools = [
        Tool(
            "fetch_url",
            "Read a web page as text." + " Other files are saved." * bool(save_download),
            object_schema(
                {"from": {"type": "integer", "minimum": 0, "description": "Character to start at"}},
                url={"type": "string", "maxLength": 8000},
            ),
            Effect.EXTERNAL,
            fetcher.run,
            journaled=False,
        )
    ]
    if engine := search.configured_engine():
        tools.append(_search_tool(engine, resolver, sleep))
    return tools


class _Fetcher:
    def __init__(self, guard: Guard, save_download: SaveDownload | None) -> None:
        self._guard = guard
        self._save_download = save_download
        # The parts of a long page must come from one version of it.
        self._long_pages: dict[str, Page] = {}

    async def run(self, call: Call) -> Output:
        url, start = call.input["url"].strip(), int(call.input.get("from", 0))
        source = quoted(url)
        kept = self._long_pages.pop(url, None)
        found = kept if kept and start else await self._fetch(url, source)
        if isinstance(found, Download):
            return Output(await self._save(found, source), outside=source)
        if len(found.text) > PAGE_CHARACTERS:
            self._long_pages[url] = found
            if len(self._long_pages) > PAGES_KEPT:
                del self._long_pages[next(iter(self._long_pages))]
        if start and start >= len(found.text):
            ends = f"the text has only {len(found.text)} characters; give a smaller `from`"
            raise CallFailed(ends, outside=source)
        return Output(_part(found, start), outside=source)

    async def _fetch(self, url: str, source: str) -> Page | Download:
        outside = None

        def on_contact() -> None:
            nonlocal outside
            outside = source

        try:
            downloads = self._save_download is not None
            return await fetch(self._guard, url, downloads=downloads, on_contact=on_contact)
        except UrlRefused as error:
            cause = f"after a redirect, {error}" if outside else str(error)
            if isinstance(error, PrivateAddress):
                cause += "; only the operator can admit it, with --allow-private HOST:PORT"
        except (SionError, *EXCHANGE_ERRORS) as error:
            if own_words := unreachable(error):
                cause = f"{own_words}; check the URL, or try later"
            else:
                cause, outside = broken(error), source
        raise CallFailed(f"cannot fetch {source}: {cause}", outside=outside)

    async def _save(self, download: Download, source: str) -> str:
        assert self._save_download
        try:
            path = await self._save_download(download.name, download.content)
        except (CallError, SionError, OSError) as error:
            raise CallFailed(f"cannot save {source}: {error}", outside=source) from None
        return f"saved as {path} ({download.media_type}, {len(download.content)} bytes)"


def _part(page: Page, start: int) -> str:
    end, size = start + PAGE_CHARACTERS, len(page.text)
    text = page.text[start:end] if size else "(It has no text. Scripts are not run.)"
    parts = [f"URL: {quoted(page.url, 2000)}", text]
    if end < size:
        parts.append(f"(Characters {start} to {end} of {size}. To go on, call with from={end}.)")
    elif page.cut:
        parts.append(f"(The rest is left out, since {page.cut}.)")
    return "\n\n".join(parts)


def _search_tool(
    engine: search.Engine, resolver: AbstractResolver | None, sleep: search.Sleep
) -> Tool:
    source = f"a search with {engine.name}"

    async def run(call: Call) -> Output:
        if not (words := " ".join(call.input["query"].split())):
            raise CallFailed("the query is empty; give words to search for")
        count = int(call.input.get("count", HITS_DEFAULT))
        query = search.Query(words, count, call.input.get("within"))
        try:
            hits = await engine.search(query, resolver, sleep)
        except (SionError, *EXCHANGE_ERRORS) as error:
            refused = isinstance(error, search.SearchRefused)
            own_words = str(error) if refused else unreachable(error)
            raise CallFailed(
                f"cannot search with {engine.name}: {own_words or broken(error)}",
                outside=None if own_words else source,
            ) from None
        listed = "\n\n".join(_hit_text(rank, hit) for rank, hit in enumerate(hits, 1))
        return Output(listed or "no results; try other words", outside=source)

    schema = object_schema(
        {
            "count": {"type": "integer", "minimum": 1, "maximum": search.HITS_MAX},
            "within": {"type": "string", "enum": list(search.PERIODS)},
        },
        query={"type": "string", "maxLength": search.QUERY_CHARACTERS_MAX},
    )
    description = "Search the web for titles, URLs and excerpts."
    return Tool("web_search", description, schema, Effect.EXTERNAL, run, journaled=False)


def _hit_text(rank: int, hit: search.Hit) -> str:
    title = f"{rank}. {quoted(hit.title or '')}".rstrip()
    return "\n".join(
        filter(None, (title, quoted(hit.url or "", 2000), quoted(hit.content or "", 600)))
    )
