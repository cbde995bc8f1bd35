"""What all requests share: the token, limits, pages, ETags, faults and the record of them."""

import asyncio
import hashlib
import itertools
import math
import re
from email.utils import formatdate
from typing import NamedTuple

import msgspec
from aiohttp import web

from tests.github_server import objects, rest
from tests.github_server.limits import Limits, Refusal
from tests.github_server.repository import Repository, number_of

TOKEN = "stand-in-token-5d1c"
VERSIONS = ("2022-11-28", "2026-03-10")
LOGS = "/signed-logs/"
LOG_LINK_SECONDS = 60
IN_REPOSITORY = re.compile(r"/(?:repos/([^/]+/[^/]+)|repositories/(\d+))(.*)")


class Request(NamedTuple):
    method: str
    path: str
    query: str
    status: int
    at: float
    etag: str | None
    body: bytes


class Hub:
    def __init__(self, clock, login, limits, graphql):
        self.clock = clock
        self.login = login
        self.serves_graphql = graphql
        self.query_seconds = 0
        """Of real time."""
        self.url = None
        self.posted = []
        """The comments that came through the API, as (repository, number, body)."""
        self.requests = []
        """Each that has been answered."""
        self.violations = []
        """The name of a limit, each time it was broken."""
        self.limits = Limits(limits, self.violations)
        """To start near the end of an hour's points, lower `limits.rest.limit` or `.graphql`'s."""
        self.ids = itertools.count(3_000_000_000)
        self.repos = {}
        self._by_id = {}
        self._failures = []
        self._deeds = []
        self._answers_to_lose = 0
        self._logs = []

    @property
    def environment(self):
        return {"SION_GITHUB_API": self.url, "GH_TOKEN": TOKEN}

    def repo(self, name):
        """Made when it is first asked for."""
        if name.lower() not in self.repos:
            repo = Repository(self, name)
            self.repos[name.lower()] = self._by_id[str(repo.id)] = repo
        return self.repos[name.lower()]

    def fail_next(self, status=500, *, matching="", times=1, headers=None, message="Server Error"):
        """Refuses the next request with `matching` in its `METHOD /path?query`, to no effect."""
        self._failures += [(matching, (status, message, headers))] * times

    def before_next(self, matching, deed):
        """Calls `deed` just before it answers the next such request."""
        self._deeds.append((matching, deed))

    def lose_next_answer(self):
        """The next comment is posted, and then its connection is cut."""
        self._answers_to_lose += 1

    def sign_log(self, log):
        self._logs.append((log, self.clock() + LOG_LINK_SECONDS))
        return f"{self.url}{LOGS}{len(self._logs) - 1}?signature=stand-in"

    def _log(self, request):
        if "Authorization" in request.headers:
            self.violations.append("the token sent to a log's address")
        log, expires = self._logs[int(request.path.removeprefix(LOGS))]
        if self.clock() > expires:
            return web.Response(status=403)
        return web.Response(body=log, content_type="text/plain")

    async def serve(self, request):
        if request.path.startswith(LOGS):
            return self._log(request)
        is_graphql = request.path in ("/graphql", "/api/graphql") and self.serves_graphql
        body = await request.read() if request.body_exists else b""
        self.limits.under_way += 1
        try:
            self._admit(request)
            response = await (self._graphql if is_graphql else self._rest)(request)
        except Refusal as refusal:
            response = _json(refusal.body, refusal.status, refusal.headers)
        finally:
            self.limits.under_way -= 1
        now = self.clock()
        allowance = self.limits.graphql if is_graphql else self.limits.rest
        for name, value in allowance.headers(now).items():
            response.headers.setdefault(name, value)
        response.headers["Date"] = formatdate(int(now), usegmt=True)
        asked = (request.method, request.path, request.query_string)
        etag = request.headers.get("If-None-Match")
        self.requests.append(Request(*asked, response.status, now, etag, body))
        return response

    def _admit(self, request):
        if request.headers.get("Authorization") not in (f"Bearer {TOKEN}", f"token {TOKEN}"):
            raise Refusal(401, "Bad credentials")
        if _version(request) not in VERSIONS:
            raise Refusal(400, "No such version of the API")
        writes = request.method != "GET" and not request.path.endswith("/graphql")
        self.limits.admit(self.clock(), writes=writes)
        if deed := _take_first(self._deeds, request):
            deed()
        if refusal := _take_first(self._failures, request):
            raise Refusal(*refusal)

    async def _graphql(self, request):
        from tests.github_server import graph  # Slow to load, and many tests never need it.

        await asyncio.sleep(self.query_seconds)
        return _json(graph.answer(self, await _body(request)))

    async def _rest(self, request):
        path, now, limits = request.path.removeprefix("/api/v3"), self.clock(), self.limits
        if path == "/rate_limit":
            core = limits.rest.state(now)
            resources = {"core": core, "search": core, "graphql": limits.graphql.state(now)}
            return _json({"resources": resources, "rate": core})
        if limits.exhausted(limits.rest, 1, now):
            raise Refusal(403, "API rate limit exceeded")
        limits.rest.spend(1, now)
        if path == "/user":
            body, headers = _tagged(objects.profile(self.login), {})
        else:
            repo, path = await self._locate(request, path)
            if request.method != "GET":
                return await self._post(request, repo, path)
            key = (request.path_qs, _version(request))
            if key not in repo.answers:
                repo.answers[key] = self._read(request, repo, path)
            body, headers = repo.answers[key]
        if request.headers.get("If-None-Match") == headers["ETag"]:
            limits.rest.spend(-1, now)
            return web.Response(status=304, headers={"ETag": headers["ETag"]})
        return web.Response(body=body, headers=headers, content_type="application/json")

    async def _locate(self, request, path):
        match = IN_REPOSITORY.fullmatch(path)
        repo = match and (self.repos.get(match[1].lower()) if match[1] else self._by_id[match[2]])
        if repo and repo.stalled:
            await repo.stalled.wait()
        if not repo or repo.refusal == 404:
            raise Refusal(404, "Not Found")
        if repo.refusal or (repo.hides_checks and "/check-runs" in path):
            raise Refusal(403, "Resource not accessible by personal access token")
        if match[1] and match[1].lower() != repo.name.lower():
            moved = {"Location": str(_by_id(request, repo, match[3]))}
            raise Refusal(301 if request.method == "GET" else 307, "Moved Permanently", moved)
        return repo, match[3]

    def _read(self, request, repo, path):
        found, headers = rest.answer(repo, "GET", path, request.query), {}
        if isinstance(found, list):
            size = min(_positive(request.query, "per_page", 30), 100)
            page, total = _positive(request.query, "page", 1), len(found)
            found = found[(page - 1) * size : page * size]
            url = _by_id(request, repo, path)
            if link := _link(url, page, math.ceil(total / size), has_last=path != "/issues"):
                headers["Link"] = link
            if path.endswith("/check-runs"):
                found = {"total_count": total, "check_runs": found}
        return _tagged(found if _version(request) == VERSIONS[0] else _newer(found), headers)

    async def _post(self, request, repo, path):
        comment = rest.answer(repo, request.method, path, await _body(request))
        self.posted.append((repo.name, number_of(comment), comment["body"]))
        if self._answers_to_lose:
            self._answers_to_lose -= 1
            request.transport.abort()
        return _json(comment, 201)


def _take_first(waiting, request):
    for index, (matching, value) in enumerate(waiting):
        if matching in f"{request.method} {request.path_qs}":
            del waiting[index]
            return value
    return None


def _by_id(request, repo, path):
    prefix = "/api/v3" if request.path.startswith("/api/v3") else ""
    return request.url.with_path(f"{prefix}/repositories/{repo.id}{path}", keep_query=True)


def _version(request):
    return request.headers.get("X-GitHub-Api-Version", VERSIONS[0])


def _newer(value):
    """Without the fields that the newer version of the API drops."""
    if isinstance(value, list):
        return [_newer(each) for each in value]
    if not isinstance(value, dict):
        return value
    dropped = ("assignee", "merge_commit_sha") if "assignees" in value else ()
    return {name: _newer(each) for name, each in value.items() if name not in dropped}


async def _body(request):
    try:
        return msgspec.json.decode(await request.read())
    except msgspec.DecodeError:
        raise Refusal(400, "Problems parsing JSON") from None


def _json(value, status=200, headers=None):
    body = b"" if status == 302 else msgspec.json.encode(value)
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")


def _tagged(value, headers):
    body = msgspec.json.encode(value)
    return body, headers | {"ETag": f'W/"{hashlib.sha1(body).hexdigest()}"'}


def _positive(query, name, default):
    text = query.get(name, "")
    return (text.isdecimal() and int(text)) or default


def _link(url, page, pages, *, has_last):
    targets = {"prev": page - 1, "first": 1} if page > 1 else {}
    if page < pages:
        targets |= {"next": page + 1} | ({"last": pages} if has_last else {})
    return ", ".join(f'<{url.update_query(page=to)}>; rel="{rel}"' for rel, to in targets.items())
