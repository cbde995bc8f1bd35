"""GitHub's REST and GraphQL APIs. The token goes to the API's own origin and nowhere else."""

import asyncio
import os
import re
import shutil
from collections.abc import AsyncIterator, Hashable, Mapping
from contextlib import asynccontextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import cache, lru_cache
from itertools import count
from typing import Any, TypeVar, cast

import aiohttp
import msgspec
from yarl import URL

from sion.addresses import Guard, UrlRefused, host_port, http_url, is_loopback
from sion.agent.processes import ask
from sion.agent.vault import credential
from sion.channels import ChannelError, Setting
from sion.channels.github.pace import ALL, WRITE_POINTS, GitHubError, Limits, Pace, Share
from sion.text import clipped, printable

T = TypeVar("T")
Params = Mapping[str, str | int]

API_DEFAULT = "https://api.github.com"
ANSWER_BYTES_MAX = 32 << 20
PAGES_MAX = 1000
CONCURRENT_MAX = 90

_DOWNLOAD_TIMEOUT = aiohttp.ClientTimeout(total=120, sock_read=30)
_NEXT = re.compile(r'<([^<>]*)>\s*;\s*rel="next"')
_IN_REPOSITORY = re.compile(r"/repos/[^/]+/[^/]+(?=/)")
_MOVED = (301, 307)
_WAYS_OUT = {
    301: "it has moved to another repository",
    401: "put a valid token in GH_TOKEN",
    403: "check that the token is allowed this",
    404: "check the name, and that the token may read it",
}


class Answer(msgspec.Struct, frozen=True):
    url: URL
    status: int
    headers: Mapping[str, str]
    body: bytes

    def decoded(self, kind: type[T]) -> T:
        try:
            return cast("T", _decoder(cast("Hashable", kind)).decode(self.body))
        except (ValueError, RecursionError):
            raise _unexpected() from None


class Api:
    def __init__(
        self, session: aiohttp.ClientSession, base: URL, token: str, setting: Setting, pace: Pace
    ) -> None:
        self.pace = pace
        self._session = session
        self._base = base
        self._root = str(base).rstrip("/")
        self._graphql = URL(self._root.removesuffix("/v3") + "/graphql")
        self._token = token
        self._clock = setting.clock
        self._sleep = setting.sleep
        self._login = os.environ.get("SION_GITHUB_LOGIN", "").strip().lstrip("@").lower()
        self._knows_time = False
        self._renamed: dict[str, str] = {}
        """By a repository's old path, the address to which that last led."""
        self._meeting = asyncio.Lock()
        self._slots = asyncio.Semaphore(CONCURRENT_MAX)

    async def login(self) -> str:
        """The agent's, in lower case. Once it returns, GitHub's time is known too."""
        async with self._meeting:
            if not self._login:
                user = await self.get("/user")
                if not (isinstance(user, dict) and isinstance(user.get("login"), str)):
                    raise _unexpected()
                self._login = user["login"].lower()
            elif not self._knows_time:
                await self.set_clock()
        return self._login

    async def set_clock(self) -> None:
        try:
            await self.get("/rate_limit")
        except GitHubError as error:
            if error.status != 404:  # as from an Enterprise server that has no limits
                raise

    async def get(self, path: str, params: Params | None = None) -> Any:
        return (await self.request(self.url(path, params))).decoded(object)

    async def pages(
        self, path: str, params: Params | None = None, key: str | None = None
    ) -> AsyncIterator[Any]:
        """Each item of a list, which `key` names where the answer is an object."""
        async for answer in self.answers(self.url(path, {"per_page": 100, **(params or {})})):
            page = answer.decoded(dict).get(key) if key else answer.decoded(list)
            if not isinstance(page, list):
                raise _unexpected()
            for item in page:
                yield item

    async def answers(self, url: URL, etag: str = "", share: Share = ALL) -> AsyncIterator[Answer]:
        """Each page, or none if the first still has `etag`."""
        for number in count(1):
            answer = await self.request(url, etag=etag, share=share)
            if answer.status == 304:
                return
            yield answer
            if not (following := self.page_after(answer, number)):
                return
            url, etag = following, ""

    def page_after(self, page: Answer, number: int) -> URL | None:
        """`number` is that page's, from 1."""
        if not (link := _NEXT.search(page.headers.get("Link", ""))):
            return None
        if not (following := self._own(link[1])):
            raise GitHubError(f"GitHub's next page is not at {self._root}; check SION_GITHUB_API")
        if number >= PAGES_MAX:
            raise GitHubError(
                f"GitHub's list has over {PAGES_MAX} pages, which is more than is read"
            )
        return following

    async def download(self, path: str, bytes_max: int) -> bytes:
        """The end of the file to which `path` redirects."""
        answer = await self.request(self.url(path))
        end = bytearray(answer.body)
        if answer.status == 302:
            own = host_port(self._base.raw_host or "", self._base.port or 0)
            address = answer.headers.get("Location", "")
            end.clear()
            try:
                async with Guard(private_hosts=[own]).get(address, _DOWNLOAD_TIMEOUT) as response:
                    if (status := response.status) != 200:
                        raise GitHubError(f"the download was answered {status}; ask again", status)
                    async for chunk in response.content.iter_any():
                        end += chunk
                        del end[: max(len(end) - bytes_max, 0)]
            except UrlRefused as error:
                raise GitHubError(f"GitHub's address for it is not followed: {error}") from None
            except (aiohttp.ClientError, OSError):
                raise GitHubError("the download broke off; ask again") from None
        return bytes(end[max(len(end) - bytes_max, 0) :])

    async def graphql(self, query: str, cost: int = 1) -> Answer:
        return await self.request(self._graphql, {"query": query}, cost=cost)

    def url(self, path: str, params: Params | None = None) -> URL:
        url = URL(f"{self._root}/{path.lstrip('/')}")
        return url.extend_query(params) if params else url

    def plain_url(self, path: str, query: str) -> URL:
        """As `url`, and far cheaper, for parts in which nothing needs to be escaped."""
        return URL.build(
            scheme=self._base.scheme,
            authority=self._base.raw_authority,
            path=self._base.raw_path.rstrip("/") + path,
            query_string=query,
            encoded=True,
        )

    async def request(
        self, url: URL, body: object = None, *, etag: str = "", share: Share = ALL, cost: int = 1
    ) -> Answer:
        """With a body, it is a POST."""
        answer = await self._paced(url, body, etag, share, cost)
        if answer.status in _MOVED and (renamed := await self._after_renaming(answer, share)):
            if body is not None:
                await self._sleep(self.pace.limits.write_gap_seconds)
            answer = await self._paced(renamed, body, etag, share, cost)
        if answer.status < 300 or (body is None and answer.status in (302, 304)):
            return answer
        raise self._refusal(answer)

    async def _after_renaming(self, moved: Answer, share: Share) -> URL | None:
        """Where it leads, if the whole repository has moved there and not just one issue."""
        target = moved.headers.get("Location", "")
        path = moved.url.path.removeprefix(self._base.path.rstrip("/"))
        if not (found := _IN_REPOSITORY.match(path)):
            return None
        if not target.startswith(self._renamed.get(found[0], "?")):
            answer = await self._paced(self.url(found[0]), None, "", share, 1)
            if answer.status >= 400:
                raise self._refusal(answer)
            if answer.status not in _MOVED:
                return None
            self._renamed[found[0]] = answer.headers.get("Location", "") + "/"
        return self._own(target) if target.startswith(self._renamed[found[0]]) else None

    async def _paced(self, url: URL, body: object, etag: str, share: Share, cost: int) -> Answer:
        pace, is_query = self.pace, url is self._graphql
        allowance = pace.graphql if is_query else pace.rest
        points = 1 if body is None or is_query else WRITE_POINTS
        await pace.wait_for_room(allowance, cost, points, share)
        pace.spend(points)
        allowance.under_way += cost
        try:
            async with self._slots:
                answer = await self._exchange(url, body, etag)
        finally:
            allowance.under_way -= cost
        allowance.note(answer.headers)
        if (date := _seconds(answer.headers.get("Date", ""))) is not None:
            pace.skew_seconds = date - self._clock()
        self._knows_time = True
        return answer

    async def _exchange(self, url: URL, body: object, etag: str) -> Answer:
        headers = {"If-None-Match": etag} if etag else {}
        method, data = "GET", None
        if body is not None:
            method, data = "POST", msgspec.json.encode(body)
            headers["Content-Type"] = "application/json"
        try:
            async with self._session.request(
                method, url, data=data, headers=headers, allow_redirects=False
            ) as response:
                content, chunks, size = response.content, [], 0
                while chunk := await content.readany():
                    chunks.append(chunk)
                    if (size := size + len(chunk)) > ANSWER_BYTES_MAX:
                        raise GitHubError(f"GitHub's answer is over {ANSWER_BYTES_MAX} bytes")
                return Answer(url, response.status, response.headers, b"".join(chunks))
        except aiohttp.ClientConnectorError:
            raise GitHubError(
                f"cannot reach {self._root}; check the network and SION_GITHUB_API", was_sent=False
            ) from None
        except TimeoutError:
            seconds = self.pace.limits.answer_seconds
            raise GitHubError(f"GitHub gave no answer in {seconds:g} seconds") from None
        except (aiohttp.ClientError, OSError):
            raise GitHubError("GitHub's answer broke off") from None

    def _refusal(self, answer: Answer) -> GitHubError:
        status, headers, said = answer.status, answer.headers, ""
        with suppress(GitHubError):
            said = str(answer.decoded(dict).get("message", "")).replace(self._token, "…")
        is_limit = "retry-after" in headers or headers.get("x-ratelimit-remaining") == "0"
        if status == 429 or (status == 403 and (is_limit or "rate limit" in said.lower())):
            return self.pace.refused(headers)
        reason = f" ({printable(clipped(said, 200))})" if said else ""
        way_out = f"; {_WAYS_OUT[status]}" if status in _WAYS_OUT else ""
        return GitHubError(f"GitHub answered {status}{reason}{way_out}", status)

    def _own(self, link: str) -> URL | None:
        with suppress(ValueError):
            url, base = URL(link, encoded=True), self._base
            is_same = (url.scheme, url.host, url.port) == (base.scheme, base.host, base.port)
            if is_same and "@" not in url.raw_authority:
                return url
        return None


@asynccontextmanager
async def open_api(setting: Setting, limits: Limits) -> AsyncIterator[Api]:
    base = _base_url()
    token = await _token(base)
    async with aiohttp.ClientSession(
        headers={
            "Authorization": f"Bearer {token}",
            "Accept": "application/vnd.github+json",
            "X-GitHub-Api-Version": "2022-11-28",
            "User-Agent": "sion",
        },
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=limits.answer_seconds),
    ) as session:
        yield Api(session, base, token, setting, Pace(setting, limits))


def _base_url() -> URL:
    with suppress(UrlRefused):
        url = http_url(os.environ.get("SION_GITHUB_API", "").strip() or API_DEFAULT)
        if url.scheme == "https" or is_loopback(url.host or ""):
            return url.with_query(None).with_fragment(None)
    raise ChannelError(
        "SION_GITHUB_API must be an https URL with no user name, such as https://HOST/api/v3"
    )


def given_token() -> str | None:
    """From the environment or the stored credentials. It blocks."""
    return credential("GH_TOKEN") or credential("GITHUB_TOKEN")


async def _token(base: URL) -> str:
    token = await asyncio.to_thread(given_token)
    if not token and (program := shutil.which("gh")):
        # Naming the host keeps one server's token from going to another.
        host = base.raw_authority.removeprefix("api.")
        with suppress(OSError):
            has_one, printed = await ask(program, "auth", "token", "--hostname", host)
            token = printed.strip() if has_one else None
    if not token:
        raise ChannelError(
            "GitHub needs a token; set GH_TOKEN, store one with "
            "`sion agent credential add GH_TOKEN`, or run `gh auth login`"
        )
    if not re.fullmatch(r"[!-~]+", token):
        raise ChannelError("the GitHub token has spaces or odd characters; copy it again")
    return token


@cache
def _decoder(kind: Any) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(kind)


@lru_cache(1)
def _seconds(date: str) -> float | None:
    try:
        return parsedate_to_datetime(date).timestamp()
    except (ValueError, OverflowError):
        return None


def _unexpected() -> GitHubError:
    return GitHubError("the answer is not what GitHub's API gives; check SION_GITHUB_API")
