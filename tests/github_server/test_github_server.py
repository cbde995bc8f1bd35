import asyncio
import json
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import pytest

from tests.github_server import github_server, rest, user

SPECIFICATION = Path(__file__).parents[3] / "shared/data/github/openapi-subset.json"
APP = "/repos/acme/app"
NEWEST = "issues(first: 1, orderBy: {field: UPDATED_AT, direction: DESC}) { nodes { number } }"


@pytest.fixture
def time():
    return SimpleNamespace(now=1_800_000_000)


@pytest.fixture
async def hub(time):
    async with github_server(lambda: time.now) as hub:
        yield hub


@pytest.fixture
def repo(hub):
    repo = hub.repo("acme/app")
    repo.open_issue("dana", "Login fails", None)
    return repo


@pytest.fixture
async def ask(hub):
    """A GET, or with a body a POST."""

    async def ask(path, body=None, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        async with session.request(
            "POST" if body else "GET",
            path if "://" in path else hub.url + path,
            json=body,
            headers={"Authorization": f"Bearer {hub.environment['GH_TOKEN']}"} | headers,
            allow_redirects=False,
        ) as response:
            text = await response.text()
        response.data = json.loads(text) if text else None
        return response

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        yield ask


def repositories(count, fields):
    each = (f'r{n}: repository(owner: "acme", name: "app") {{ ...F }}' for n in range(count))
    query = f"{{ {' '.join(each)} rateLimit {{ cost nodeCount }} }}"
    return {"query": f"{query} fragment F on Repository {{ {fields} }}"}


def allowing_null(schema):
    """GitHub's `nullable` holds for an enum too, which a validator reads otherwise."""
    if schema.get("nullable") is True and "enum" in schema:
        schema["enum"].append(None)
    return schema


@pytest.mark.skipif(not SPECIFICATION.exists(), reason="needs ../shared/data")
async def test_every_route_answers_as_the_specification_says(hub, repo, ask):
    from openapi_schema_validator import OAS30Validator, oas30_format_checker

    specification = json.loads(SPECIFICATION.read_text(), object_hook=allowing_null)

    def errors(method, route, status, data):
        answer = specification["paths"][route][method.lower()]["responses"][str(status)]
        if "$ref" in answer:
            answer = specification["components"]["responses"][answer["$ref"].split("/")[-1]]
        if "content" not in answer:
            return [data] if data else []
        schema = answer["content"]["application/json"]["schema"]
        schema = schema | {"components": specification["components"]}
        validator = OAS30Validator(schema, format_checker=oas30_format_checker)
        return [(route, e.json_path, e.message[:200]) for e in validator.iter_errors(data)]

    hub.limits.enforced = False
    repo.open_issue(None, "By someone who has left", "Hello")
    repo.comment(1, user("Tidy", "Bot"), "Tidied")
    repo.assign(1, "dana")
    repo.close(2)
    repo.open_pull("dana", "Fix", None, 5, files={"a.py": "+a", "a.png": None})
    repo.open_pull("lint[bot]", "From a fork", "Text", fork="lint/app")
    top = repo.review_comment(5, "dana", "Why?")
    repo.review_comment(5, "erin", "Because", reply_to=top["id"])
    sha = repo.push(5)
    check = repo.check_run(5, "test", annotations=[("a.py", 1, "Wrong"), ("a.py", 2, None)])
    repo.check_run(5, "lint", None, app="lint")
    names = {"owner": "acme", "repo": "app", "issue_number": 1, "pull_number": 5, "ref": sha}
    names |= {"comment_id": top["id"], "check_run_id": check["id"], "job_id": check["id"]}
    for method, route, *_ in [*rest.ROUTES, ("GET", "/user"), ("GET", "/rate_limit")]:
        body = {"body": "Hello"} if method == "POST" else None
        answer = await ask(route.format(**names) + "?state=all", body)
        assert answer.status == 302 or (answer.ok and answer.data), route
        assert errors(method, route, answer.status, answer.data) == []
    route = "/repos/{owner}/{repo}/issues/{issue_number}/comments"
    for number, body, status in [(99, "Hello", 404), (1, "x" * 65_537, 422)]:
        answer = await ask(f"{APP}/issues/{number}/comments", {"body": body})
        assert (answer.status, errors("POST", route, status, answer.data)) == (status, [])
    assert errors("POST", route, 201, repo.comment(1, "dana", "Hello") | {"id": None})


async def test_pages_link_to_each_other_by_the_repositorys_id(repo, ask):
    assert "Link" not in (await ask(f"{APP}/issues")).headers
    ids = [repo.comment(1, "dana", "Hello")["id"] for _ in range(101)]
    assert len((await ask(f"{APP}/issues/comments")).data) == 30
    first = await ask(f"/api/v3{APP}/issues/comments?per_page=500&direction=desc")
    assert first.links["next"]["url"].path == f"/api/v3/repositories/{repo.id}/issues/comments"
    second = await ask(str(first.links["next"]["url"]))
    assert [comment["id"] for comment in first.data + second.data] == ids
    assert (len(second.data), "next" in second.links) == (1, False)


async def test_since_and_order_follow_the_last_update(repo, ask, time):
    async def numbers(query):
        return [issue["number"] for issue in (await ask(f"{APP}/issues?{query}")).data]

    old = repo.comment(1, "dana", "Hello")
    repo.open_issue("dana", "Quiet", "")
    time.now += 10
    start = repo.open_pull("dana", "Fix", "")["created_at"]
    repo.close(3)
    time.now += 10
    repo.edit_comment(old["id"], "Edited")
    assert await numbers("") == [2, 1]
    assert await numbers(f"state=all&sort=updated&direction=asc&since={start}") == [3, 1]
    assert (await ask(f"{APP}/issues/comments?since={start}")).data == [old]
    assert "assignee" not in (await ask(f"{APP}/issues/1", X_GitHub_Api_Version="2026-03-10")).data


async def test_an_unchanged_answer_is_free_until_the_hours_points_are_spent(hub, repo, ask, time):
    hub.limits.rest.limit = 2
    tag = (await ask(f"{APP}/issues")).headers["ETag"]
    same = await ask(f"{APP}/issues", If_None_Match=tag)
    assert (same.status, same.headers["x-ratelimit-remaining"]) == (304, "1")
    assert same.headers["Date"] == "Fri, 15 Jan 2027 08:00:00 GMT"
    repo.comment(1, "dana", "Hello")
    assert (await ask(f"{APP}/issues", If_None_Match=tag)).status == 200
    assert hub.violations == []
    refused = await ask("/user")
    assert (refused.status, refused.headers["x-ratelimit-remaining"]) == (403, "0")
    assert hub.violations == ["core points an hour"]
    time.now = int(refused.headers["x-ratelimit-reset"])
    assert (await ask("/user")).data["login"] == "sion-helper"


async def test_a_write_counts_five_of_a_minutes_points(hub, repo, ask, time):
    hub.limits.points.limit = 6
    await ask(f"{APP}/issues/1/comments", {"body": "Hello"})
    time.now += 20
    assert (await ask("/user")).status == 200
    refused = await ask("/user")
    assert (refused.status, refused.headers["retry-after"]) == (429, "40")
    time.now += 40
    assert (await ask("/user")).status == 200
    assert hub.violations == ["points a minute"]


@pytest.mark.parametrize(
    ("apart", "allowed", "broken"),
    [(0, 80, {"posts a minute", "writes a second apart"}), (1, 500, {"posts an hour"})],
)
async def test_posts_are_limited(hub, repo, ask, time, apart, allowed, broken):
    while (await ask(f"{APP}/issues/1/comments", {"body": "Hello"})).status == 201:
        time.now += apart
    assert hub.posted == [("acme/app", 1, "Hello")] * allowed
    assert set(hub.violations) == broken


async def test_a_hundred_requests_may_be_under_way(hub, repo, ask):
    repo.stall()
    asking = [asyncio.create_task(ask(f"{APP}/issues")) for _ in range(101)]
    assert (await next(asyncio.as_completed(asking))).status == 403
    repo.restore()
    assert sum(answer.ok for answer in await asyncio.gather(*asking)) == 100
    assert hub.violations == ["concurrent requests"]


async def test_faults(hub, repo, ask):
    assert (await ask("/user", Authorization="Bearer another")).status == 401
    hub.fail_next(502, matching="page=2")
    assert [(await ask(f"{APP}/issues?page={n}")).status for n in (1, 2, 2)] == [200, 502, 200]
    hub.lose_next_answer()
    with pytest.raises(aiohttp.ClientError):
        await ask(f"{APP}/issues/1/comments", {"body": "Hello"})
    assert hub.posted == [("acme/app", 1, "Hello")]
    repo.open_issue("dana", "Misplaced", "")
    repo.delete_issue(1)
    repo.delete_issue(2, transferred_to=hub.repo("acme/web"))
    assert [(await ask(f"{APP}/issues/{n}")).status for n in (1, 2)] == [410, 301]
    for fault, status, kind in [
        (repo.forbid, 403, "FORBIDDEN"),
        (repo.go_missing, 404, "NOT_FOUND"),
    ]:
        fault()
        assert (await ask(f"{APP}/issues")).status == status
        partial = (await ask("/graphql", repositories(1, NEWEST))).data
        assert partial["data"] == {"r0": None, "rateLimit": {"cost": 1, "nodeCount": 1}}
        assert [(error["type"], error["path"]) for error in partial["errors"]] == [(kind, ["r0"])]


async def test_a_logs_address_lasts_a_minute_and_must_not_get_the_token(hub, repo, ask, time):
    job = repo.check_run(repo.open_pull("dana", "Fix", "")["number"], "test", log="1")
    address = (await ask(f"{APP}/actions/jobs/{job['id']}/logs")).headers["Location"]
    assert (await ask(address)).data == 1
    assert hub.violations == ["the token sent to a log's address"]
    time.now += 61
    assert (await ask(address)).status == 403


async def test_graphql_follows_changes_and_has_points_of_its_own(hub, repo, ask):
    hub.limits.graphql.limit = 2
    query = repositories(2, "issues(last: 1) { nodes { number } }")
    for number in (1, 2):
        data = (await ask("/graphql", query)).data["data"]
        assert data["r1"] == {"issues": {"nodes": [{"number": number}]}}
        repo.open_issue("dana", "Another", "")
    refused = await ask("/graphql", query)
    assert (refused.status, refused.data["errors"][0]["type"]) == (200, "RATE_LIMITED")
    assert (hub.violations, hub.limits.rest.used) == (["graphql points an hour"], 0)


async def test_graphql_counts_connections_and_nodes(repo, ask):
    nested = "issues(first: 100) { nodes { comments(last: 100) { nodes { id } } } }"
    data = (await ask("/graphql", repositories(3, nested))).data["data"]
    assert data["rateLimit"] == {"cost": 3, "nodeCount": 30_300}
    for query, kind in [
        (repositories(50, nested), "MAX_NODE_LIMIT_EXCEEDED"),
        (repositories(1, "issues(first: 101) { totalCount }"), "EXCESSIVE_PAGINATION"),
        (repositories(1, "issues { nodes { number } }"), "MISSING_PAGINATION_BOUNDARIES"),
        (repositories(1, "noSuchField"), None),
    ]:
        refused = (await ask("/graphql", query)).data
        assert ("data" in refused, refused["errors"][0].get("type")) == (False, kind)


async def test_graphql_names_a_comments_editor(repo, ask):
    comment = repo.edit_comment(repo.comment(1, "dana", "Hello")["id"], "Edited", "erin")
    fields = "... on Comment { body editor { login } }"
    answer = await ask(
        "/graphql", {"query": f'{{ node(id: "{comment["node_id"]}") {{{fields}}} }}'}
    )
    assert answer.data == {"data": {"node": {"body": "Edited", "editor": {"login": "erin"}}}}
