"""Web search through Brave, Tavily or a SearXNG server."""

import asyncio
import html
import os
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Any, ClassVar

import aiohttp
import msgspec
from aiohttp.abc import AbstractResolver
from msgspec import Struct
from yarl import URL

from sion.addresses import Guard, UrlRefused, http_url
from sion.agent.vault import credential
from sion.agent.web import bodies
from sion.agent.web.bodies import BadBody, quoted
from sion.errors import SionError

QUERY_CHARACTERS_MAX = 400
HITS_MAX = 20
PERIODS = ("day", "week", "month", "year")
ANSWER_BYTES_MAX = 2 << 20
# Brave's smallest plan takes one query a second, and a model often sends several.
PAUSES_SECONDS = (1, 2)

Sleep = Callable[[float], Awaitable[object]]


class SearchRefused(SionError):
    """In sion's own words, with none of the service's."""


class Query(Struct, frozen=True):
    words: str
    count: int
    within: str | None = None
    """One of PERIODS."""


class Hit(Struct, frozen=True):
    url: str | None = None
    title: str | None = None
    content: str | None = None


class _Answer(Struct):
    results: list[Hit]
    unresponsive_engines: list[list[str]] = []


class Engine(ABC):
    name: ClassVar[str]

    def __init__(self, base: URL) -> None:
        self._base = base

    async def search(
        self, query: Query, resolver: AbstractResolver | None, sleep: Sleep = asyncio.sleep
    ) -> list[Hit]:
        # The operator chose the address, so it may be a private one.
        connector = aiohttp.TCPConnector(resolver=Guard(allow_private=True, resolver=resolver))
        async with aiohttp.ClientSession(
            connector=connector,
            headers=bodies.HEADERS | {"Accept": "application/json"},
            auto_decompress=False,
            timeout=bodies.timeout(),
        ) as session:
            for pause in (*PAUSES_SECONDS, None):
                # A redirect would take the key to another host.
                async with session.request(**self._request(query), allow_redirects=False) as answer:
                    body, _ = await bodies.read_body(answer, ANSWER_BYTES_MAX)
                if answer.status == 200:
                    return (await asyncio.to_thread(self._read, body))[: query.count]
                if refusal := self._refusal(answer.status, body):
                    raise SearchRefused(refusal)
                if answer.status != 429:
                    words = quoted(body.decode(errors="replace"), 300)
                    raise BadBody(f"it answered HTTP {answer.status} {words}".rstrip())
                if pause:
                    await sleep(pause)
        raise SearchRefused(self._too_many)

    def _read(self, body: bytes) -> list[Hit]:
        try:
            return [hit for hit in self._hits(body) if hit.url]
        except (msgspec.DecodeError, RecursionError, UnicodeError):
            raise SearchRefused(
                f"{self._base} gave no search results in JSON; check that it is {self.name}"
            ) from None

    _too_many = "it limits the rate of searches; wait a minute"

    @abstractmethod
    def _request(self, query: Query) -> dict[str, Any]:
        """The arguments of `ClientSession.request`."""

    @abstractmethod
    def _hits(self, body: bytes) -> list[Hit]: ...

    @abstractmethod
    def _refusal(self, status: int, body: bytes) -> str | None:
        """For an answer that only the operator can do something about."""


class _Keyed(Engine):
    key_variable: ClassVar[str]
    base_variable: ClassVar[str]
    base_default: ClassVar[str]

    def __init__(self, key: str) -> None:
        base = os.environ.get(self.base_variable, "").strip() or self.base_default
        super().__init__(_service_url(base, f"{self.base_variable} must be"))
        if not (key.isascii() and key.isprintable()):
            raise SionError(f"{self.key_variable} has characters that no key has; copy it again")
        self._key = key

    @property
    def _wrong_key(self) -> str:
        return (
            f"it rejects the key; correct {self.key_variable} in the environment, or with "
            f"`sion agent credential add {self.key_variable}`"
        )

    _spent = "the key's quota is spent; raise the plan's limit, or wait until it renews"


class _BraveHit(Struct):
    url: str
    title: str = ""
    description: str | None = None


class _BraveHits(Struct):
    results: list[_BraveHit] = []


class _BraveAnswer(Struct):
    type: str
    web: _BraveHits | None = None


class Brave(_Keyed):
    name = "Brave"
    key_variable = "BRAVE_SEARCH_API_KEY"
    base_variable = "BRAVE_SEARCH_API_BASE"
    base_default = "https://api.search.brave.com"
    WORDS_MAX = 50

    def _request(self, query: Query) -> dict[str, Any]:
        if len(query.words.split()) > self.WORDS_MAX:
            raise SearchRefused(f"a query has {self.WORDS_MAX} words at most; shorten it")
        fields = {"q": query.words, "count": query.count, "text_decorations": "false"}
        return {
            "method": "GET",
            "url": self._base / "res/v1/web/search",
            "params": fields | ({"freshness": f"p{query.within[0]}"} if query.within else {}),
            "headers": {"X-Subscription-Token": self._key},
        }

    def _hits(self, body: bytes) -> list[Hit]:
        found = msgspec.json.decode(body, type=_BraveAnswer).web or _BraveHits()
        return [
            Hit(hit.url, html.unescape(hit.title), html.unescape(hit.description or ""))
            for hit in found.results
        ]

    def _refusal(self, status: int, body: bytes) -> str | None:
        if status == 401 or b'"SUBSCRIPTION_TOKEN_INVALID"' in body:
            return self._wrong_key
        return self._spent if status == 402 or b'"QUOTA_LIMITED"' in body else None


class Tavily(_Keyed):
    name = "Tavily"
    key_variable = "TAVILY_API_KEY"
    base_variable = "TAVILY_API_BASE"
    base_default = "https://api.tavily.com"

    def _request(self, query: Query) -> dict[str, Any]:
        fields = {"query": query.words, "max_results": query.count}
        return {
            "method": "POST",
            "url": self._base / "search",
            "json": fields | ({"time_range": query.within} if query.within else {}),
            "headers": {"Authorization": f"Bearer {self._key}"},
        }

    def _hits(self, body: bytes) -> list[Hit]:
        return msgspec.json.decode(body, type=_Answer).results

    def _refusal(self, status: int, body: bytes) -> str | None:
        return {401: self._wrong_key, 432: self._spent, 433: self._spent}.get(status)


class Searxng(Engine):
    name = "SearXNG"
    _too_many = "its limiter turns sion away; wait, or set server.limiter to false in settings.yml"

    def _request(self, query: Query) -> dict[str, Any]:
        fields = {"q": query.words, "format": "json"}
        return {
            "method": "GET",
            "url": self._base if self._base.name == "search" else self._base / "search",
            "params": fields | ({"time_range": query.within} if query.within else {}),
        }

    def _hits(self, body: bytes) -> list[Hit]:
        answer = msgspec.json.decode(body, type=_Answer)
        if answer.unresponsive_engines and not answer.results:
            failures = ", ".join(": ".join(failure) for failure in answer.unresponsive_engines)
            raise BadBody(f"it found nothing, and engines of its own failed: {quoted(failures)}")
        return answer.results

    def _refusal(self, status: int, body: bytes) -> str | None:
        if status == 403:
            return "it does not serve JSON; add json to search.formats in its settings.yml"
        if 300 <= status < 400:
            return "it redirects; leave out any !! shortcut, and give SION_SEARCH its final URL"
        return None


def configured_engine() -> Engine | None:
    """The one that SION_SEARCH names, or else the first that has a key. It blocks."""
    choice = os.environ.get("SION_SEARCH", "").strip()
    for keyed in (Brave, Tavily):
        if choice.lower() not in ("", keyed.name.lower()):
            continue
        if key := credential(keyed.key_variable):
            return keyed(key)
        if choice:
            raise SionError(
                f"SION_SEARCH is {choice}, which needs a key; set {keyed.key_variable}, or store "
                f"it with `sion agent credential add {keyed.key_variable}`"
            )
    if not choice:
        return None
    return Searxng(_service_url(choice, "SION_SEARCH must be brave, tavily, or for SearXNG"))


def _service_url(text: str, demand: str) -> URL:
    try:
        url = http_url(text)
    except UrlRefused:
        raise SionError(f"{demand} an http or https URL with no user name or password") from None
    return url.with_path(url.path.rstrip("/"))
