"""The REST routes of a repository. A reader returns an object, or a whole list to be paged."""

import re
from datetime import datetime

from tests.github_server import objects
from tests.github_server.limits import Refusal
from tests.github_server.repository import number_of

COMMENT_CHARS_MAX = 65_536
FILES_MAX = 3000
ROUTES = []
"""Each is (method, its path as OpenAPI writes it, the path's pattern, handler)."""


def route(method, path):
    def add(handler):
        pattern = re.sub(r"{\w+}", r"(\\d{1,18})", path.replace("{ref}", "([^/]+)"))
        ROUTES.append((method, f"/repos/{{owner}}/{{repo}}{path}", re.compile(pattern), handler))
        return handler

    return add


def answer(repo, method, path, given):
    """`given` is the query of a GET, or the body of a POST."""
    for its_method, _, pattern, handler in ROUTES:
        if its_method == method and (match := pattern.fullmatch(path)):
            return handler(repo, given, *match.groups())
    raise Refusal(404, "Not Found")


def invalid(field):
    return Refusal(422, "Validation Failed", errors=[{"field": field, "code": "invalid"}])


def found(things, key):
    if int(key) not in things:
        raise Refusal(404, "Not Found")
    return things[int(key)]


def choice(query, name, *allowed):
    """The first is the default."""
    if (value := query.get(name, allowed[0])) not in allowed:
        raise invalid(name)
    return value


def since(things, query):
    if "since" not in query:
        return list(things)
    try:
        start = objects.stamp(datetime.fromisoformat(query["since"]).timestamp())
    except ValueError:
        raise invalid("since") from None
    return [thing for thing in things if thing["updated_at"] >= start]


def ordered(things, query, *directions):
    field = choice(query, "sort", "created", "updated") + "_at"
    descending = choice(query, "direction", *directions) == "desc"
    return sorted(things, key=lambda thing: (thing[field], thing["id"]), reverse=descending)


def in_state(things, query):
    state = choice(query, "state", "open", "closed", "all")
    return [thing for thing in things if state in ("all", thing["state"])]


def comments(things, query):
    things = since(things, query)
    return ordered(things, query, "desc", "asc") if "sort" in query else things


def on(number, things):
    return [thing for thing in things if number_of(thing) == int(number)]


def comment_body(given):
    body = given.get("body") if isinstance(given, dict) else None
    if not isinstance(body, str) or not body.strip() or len(body) > COMMENT_CHARS_MAX:
        raise invalid("body")
    return body


@route("GET", "")
def repository(repo, query):
    return objects.repository(repo.id, repo.name)


@route("GET", "/issues")
def issues(repo, query):
    return ordered(in_state(since(repo.issues.values(), query), query), query, "desc", "asc")


@route("GET", "/issues/comments")
def all_comments(repo, query):
    return comments(repo.comments.values(), query)


@route("GET", "/issues/events")
def events(repo, query):
    return repo.events[::-1]


@route("GET", "/pulls/comments")
def all_review_comments(repo, query):
    return comments(repo.review_comments.values(), query)


@route("GET", "/issues/{issue_number}")
def issue(repo, query, number, part=""):
    if int(number) not in repo.gone:
        return found(repo.issues, number)
    if path := repo.gone[int(number)]:
        raise Refusal(301, "Moved Permanently", {"Location": repo.hub.url + path + part})
    raise Refusal(410, "This issue was deleted")


@route("GET", "/issues/{issue_number}/comments")
def issue_comments(repo, query, number):
    issue(repo, query, number, "/comments")
    return since(on(number, repo.comments.values()), query)


@route("POST", "/issues/{issue_number}/comments")
def post_comment(repo, given, number):
    if issue(repo, given, number, "/comments")["locked"]:
        raise Refusal(403, "The issue is locked")
    return repo.comment(int(number), repo.hub.login, comment_body(given))


@route("GET", "/pulls")
def pulls(repo, query):
    directions = ["asc", "desc"] if query.get("sort") == "updated" else ["desc", "asc"]
    return ordered(in_state(repo.pulls.values(), query), query, *directions)


@route("GET", "/pulls/{pull_number}")
def pull(repo, query, number):
    return found(repo.pulls, number)


@route("GET", "/pulls/{pull_number}/files")
def files(repo, query, number):
    return found(repo.files, number)[:FILES_MAX]


@route("GET", "/pulls/{pull_number}/reviews")
def reviews(repo, query, number):
    found(repo.pulls, number)
    return on(number, repo.reviews)


@route("GET", "/pulls/{pull_number}/comments")
def review_comments(repo, query, number):
    found(repo.pulls, number)
    return comments(on(number, repo.review_comments.values()), query)


@route("POST", "/pulls/{pull_number}/comments/{comment_id}/replies")
def post_reply(repo, given, number, comment_id):
    parent = found(repo.review_comments, comment_id)
    if number_of(parent) != int(number):
        raise Refusal(404, "Not Found")
    if "in_reply_to_id" in parent:
        raise invalid("in_reply_to")
    body = comment_body(given)
    return repo.review_comment(int(number), repo.hub.login, body, reply_to=parent["id"])


@route("GET", "/commits/{ref}/check-runs")
def check_runs(repo, query, sha):
    checks = repo.checks_on(sha, latest=choice(query, "filter", "latest", "all") == "latest")
    return [check for check in checks if query.get("status") in (None, check["status"])]


@route("GET", "/check-runs/{check_run_id}/annotations")
def annotations(repo, query, check_id):
    return found(repo.annotations, check_id)


@route("GET", "/actions/jobs/{job_id}/logs")
def job_log(repo, query, job_id):
    raise Refusal(302, "Found", {"Location": repo.hub.sign_log(found(repo.logs, job_id))})
