"""The parts of GitHub's objects that are read, from its API and its webhooks alike."""

import time
from datetime import datetime
from functools import lru_cache

from msgspec import Struct

FAILURES = ("failure", "timed_out", "action_required", "startup_failure")


class Shape(Struct, gc=False):
    """Decoded JSON has no cycles, so the collector need not track it."""


class User(Shape):
    login: str
    type: str = "User"


class Present(Shape):
    """An object of which nothing is read."""


class Head(Shape):
    sha: str


class Issue(Shape):
    """Or a pull request, which has `pull_request` as an issue and `head` as itself."""

    id: int
    number: int
    title: str
    created_at: datetime
    updated_at: datetime
    html_url: str | None = None
    state: str = "open"
    user: User | None = None
    body: str | None = None
    comments: int = 0
    assignees: list[User | None] | None = None
    pull_request: Present | None = None
    head: Head | None = None

    @property
    def is_pull(self) -> bool:
        return self.pull_request is not None or self.head is not None


class Comment(Shape):
    """In a conversation, or on a pull request's code."""

    id: int
    created_at: datetime
    updated_at: datetime
    node_id: str = ""
    html_url: str | None = None
    user: User | None = None
    body: str | None = None
    issue_url: str = ""
    pull_request_url: str = ""
    in_reply_to_id: int | None = None
    number: int = 0
    """Its thread's, which GitHub gives only in a URL. Without one, decoding fails."""

    def __post_init__(self) -> None:
        self.number = int((self.issue_url or self.pull_request_url).rpartition("/")[2])

    @property
    def top_id(self) -> int:
        return self.in_reply_to_id or self.id


class IssueEvent(Shape):
    id: int
    event: str
    created_at: datetime
    issue: Issue | None = None
    assignee: User | None = None
    assigner: User | None = None

    @property
    def updated_at(self) -> datetime:
        return self.created_at


class App(Shape):
    slug: str = ""


class Output(Shape):
    title: str | None = None
    summary: str | None = None


class CheckedPull(Shape):
    number: int
    head: Head


class Check(Shape):
    id: int
    name: str
    head_sha: str
    conclusion: str | None = None
    completed_at: datetime | None = None
    html_url: str | None = None
    app: App | None = None
    output: Output | None = None
    pull_requests: list[CheckedPull] = []

    @property
    def failed_at(self) -> float | None:
        has_failed = self.conclusion in FAILURES
        return self.completed_at.timestamp() if has_failed and self.completed_at else None


class Checks(Shape):
    check_runs: list[Check]


def is_user(user: User | None, login: str | None) -> bool:
    return user is not None and user.login.lower() == login


@lru_cache(4096)
def stamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(max(seconds, 0)))
