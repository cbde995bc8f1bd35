"""What is asked through GraphQL: which repositories changed, and who edited a comment."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Generic, TypeVar

from msgspec import Struct

from sion.channels.github import repository_of
from sion.channels.github.api import Api
from sion.channels.github.pace import GitHubError
from sion.channels.github.shapes import Comment, is_user

T = TypeVar("T")

REPOSITORIES_MAX = 100
NOT_SERVED = (404, 405, 410, 501)

# Each connection costs a point for 100 repositories, whatever its size.
_CONNECTIONS = 2
_LATEST = """
fragment latest on Repository {
  issues(first: 1, orderBy: {field: UPDATED_AT, direction: DESC}) { nodes { number updatedAt } }
  pullRequests(first: 5, orderBy: {field: UPDATED_AT, direction: DESC}) {
    nodes { number updatedAt state headRefOid statusCheckRollup { state } }
  }
}"""


class _Rollup(Struct):
    state: str


class Updated(Struct, rename="camel"):
    number: int
    updated_at: datetime
    state: str = ""
    head_ref_oid: str = ""
    status_check_rollup: _Rollup | None = None


class _Connection(Struct):
    nodes: list[Updated | None] | None = None


class Latest(Struct, rename="camel"):
    issues: _Connection | None = None
    pull_requests: _Connection | None = None

    def updated(self) -> list[Updated]:
        parts = (self.issues, self.pull_requests)
        return [node for part in parts if part for node in part.nodes or () if node]

    def failing(self) -> list[Updated]:
        return [
            pull
            for pull in self.updated()
            if pull.state == "OPEN"
            and pull.status_check_rollup
            and pull.status_check_rollup.state in ("FAILURE", "ERROR")
        ]


class _Error(Struct):
    path: list[Any] | None = None


class _Result(Struct, Generic[T]):
    data: dict[str, T | None] | None = None
    errors: list[_Error] = []


class _Editor(Struct):
    login: str


class _Edited(Struct, rename="camel"):
    body: str = ""
    last_edited_at: datetime | None = None
    editor: _Editor | None = None


def cost(repositories: int) -> int:
    return max(1, (repositories * _CONNECTIONS + 50) // 100)


def changes_query(watches: Sequence[str]) -> str:
    fields = []
    for index, watch in enumerate(watches):
        owner, _, name = repository_of(watch).partition("/")
        arguments = f"owner: {json.dumps(owner)}, name: {json.dumps(name)}"
        fields.append(f"r{index}: repository({arguments}) {{ ...latest }}")
    return "query {\n" + "\n".join(fields) + "\n}" + _LATEST


async def latest(api: Api, watches: Sequence[str]) -> dict[str, Latest]:
    """Without the watches about which the answer is not whole."""
    answer = await api.graphql(changes_query(watches), cost(len(watches)))
    result = answer.decoded(_Result[Latest])
    # A token that may not read checks is still told all else.
    paths = (error.path for error in result.errors if error.path)
    data, partial = result.data or {}, [p[0] for p in paths if "statusCheckRollup" not in p]
    return {
        watch: found
        for index, watch in enumerate(watches)
        if (found := data.get(f"r{index}")) and f"r{index}" not in partial
    }


async def is_its_authors(api: Api, comment: Comment) -> bool | None:
    """Whether its author is known to have left it as it is. None if it must be asked again."""
    fields = "... on Comment { body lastEditedAt editor { login } }"
    asked = f"query {{ node(id: {json.dumps(comment.node_id)}) {{ {fields} }} }}"
    try:
        data = (await api.graphql(asked)).decoded(_Result[_Edited]).data
    except GitHubError as error:
        return False if error.status in (403, *NOT_SERVED) else None
    if data is None:
        return None
    if not (found := data.get("node")) or found.body != (comment.body or ""):
        return False
    # Submitting a review updates its comments, and edits none.
    editor = found.editor and found.editor.login.lower()
    return found.last_edited_at is None or is_user(comment.user, editor or None)
