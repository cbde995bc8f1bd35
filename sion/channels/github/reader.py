"""One reading of one repository, through the REST API."""

from collections.abc import Iterable
from typing import TypeVar

from msgspec.structs import replace

from sion.channels import Event
from sion.channels.github import query, repository_of
from sion.channels.github.api import Api
from sion.channels.github.cursors import Checked, Cursor, Mark
from sion.channels.github.events import Events
from sion.channels.github.pace import READING, GitHubError, Limited
from sion.channels.github.shapes import Checks, Comment, Issue, IssueEvent, is_user, stamp

Listed = TypeVar("Listed", Issue, Comment, IssueEvent)

ISSUES = "issues"
PULLS_CHECKED_MAX = 30

_COMMENTS = "issues/comments"
_REVIEWS = "pulls/comments"
_CHANGES = "issues/events"
# Newest first: what changes meanwhile is then met twice and never skipped, and the first
# page's ETag speaks for the whole list.
_NEWEST = "sort=updated&direction=desc"
_QUERIES = {ISSUES: f"state=all&{_NEWEST}", _COMMENTS: _NEWEST, _REVIEWS: _NEWEST}
_LISTED_BEFORE_MOVING_ON = 20


class Reader:
    """It moves a copy of the cursor, which counts only if the whole reading succeeds."""

    def __init__(self, api: Api, events: Events, watch: str, cursor: Cursor) -> None:
        self.cursor = replace(cursor, marks=dict(cursor.marks), heads=dict(cursor.heads))
        self._before = cursor
        self._api = api
        self._events = events
        self._watch = watch
        self._path = f"/repos/{repository_of(watch)}"
        self._found: list[Event] = []

    async def read(self, failing: Iterable[query.Updated], *, sweep: bool) -> list[Event]:
        """A sweep also reads what can change unannounced: edits, and every head's checks."""
        due = await self._read_issues()
        if sweep:
            due |= self._before.marks.keys() & {_COMMENTS, _REVIEWS}
        for name in (_COMMENTS, _REVIEWS):
            if name in due:
                await self._read_comments(name)
        if _CHANGES in due:
            # Nothing from an earlier reading's time counts, so that few pages are read.
            for change in await self._list(_CHANGES, list[IssueEvent], self._before.floor(ISSUES)):
                self._found += self._events.assigned(self._watch, change)
        await self._read_checks({pull.number: pull.head_ref_oid for pull in failing}, sweep)
        return sorted(self._found, key=lambda event: event.at_seconds)

    async def _read_issues(self) -> set[str]:
        """Gives the other lists that have something new."""
        cursor, floor, due = self.cursor, self._before.floor(ISSUES), set(self._before.unsettled)
        for issue in await self._list(ISSUES, list[Issue], floor):
            cursor.active = max(cursor.active, int(issue.updated_at.timestamp()))
            self._events.remember(self._watch, issue)
            if issue.created_at.timestamp() >= floor:
                self._found += self._events.opened(self._watch, issue)
            if issue.comments:
                due.add(_COMMENTS)
            if issue.is_pull:
                due.add(_REVIEWS)
            if any(is_user(each, self._events.login) for each in issue.assignees or ()):
                due.add(_CHANGES)
        cursor.unsettled = tuple(due) if cursor.active >= cursor.floor(ISSUES) else ()
        return due

    async def _read_comments(self, name: str) -> None:
        floor = self._before.floor(name)
        reviews: dict[int, list[Comment]] = {}
        for comment in sorted(await self._list(name, list[Comment], floor), key=lambda c: c.id):
            if (created := comment.created_at.timestamp()) < self.cursor.start:
                continue
            addressed = await self._events.is_addressed(self._watch, comment, reviews)
            if addressed and comment.updated_at != comment.created_at:
                editor = await query.editor(self._api, comment.node_id, comment.body or "")
                addressed = is_user(comment.user, editor)
            if addressed or created >= floor:
                self._found += await self._events.commented(
                    self._watch, comment, addressed=addressed
                )

    async def _list(self, name: str, kind: type[list[Listed]], floor: int) -> list[Listed]:
        """What changed from `floor` on, oldest first."""
        mark, began = self._before.mark(name), self._api.pace.now()
        path = f"{self._path}/{name}?per_page=100"
        if name in _QUERIES:
            path += f"&{_QUERIES[name]}&since={stamp(mark.since)}"
        items: list[Listed] = []
        etag = mark.etag
        async for answer in self._api.answers(self._api.url(path), mark.etag, READING):
            if not items:
                etag = answer.headers.get("ETag", "")
            items += answer.decoded(kind)
            if items and items[-1].updated_at.timestamp() < floor:
                break
        read = int(min(began, self._api.pace.now()))
        is_long = len(items) > _LISTED_BEFORE_MOVING_ON and name in _QUERIES
        self.cursor.marks[name] = Mark(floor, read) if is_long else Mark(mark.since, read, etag)
        return [item for item in reversed(items) if item.updated_at.timestamp() >= floor]

    async def _read_checks(self, heads: dict[int, str], sweep: bool) -> None:
        """A token that may not read checks still reads all else."""
        if not (heads or sweep):
            return
        try:
            if sweep:
                self.cursor.swept = int(self._api.pace.now())
                await self._read_heads()
                heads = heads | {number: head.sha for number, head in self.cursor.heads.items()}
            for number, sha in heads.items():
                await self._read_head(number, sha)
            self.cursor.checks_trouble = None
        except GitHubError as error:
            if error.status not in (403, 404):
                self.cursor.failing = ()  # The next poll tries again.
            if not isinstance(error, Limited):
                self.cursor.checks_trouble = f"its checks cannot be read: {error}"

    async def _read_heads(self) -> None:
        cursor = self.cursor
        url = self._api.url(f"{self._path}/pulls?state=open&{_NEWEST}&per_page={PULLS_CHECKED_MAX}")
        answer = await self._api.request(url, etag=cursor.pulls_etag, share=READING)
        if answer.status == 304:
            return
        heads = {}
        for pull in answer.decoded(list[Issue]):
            self._events.remember(self._watch, pull)
            if pull.head:
                heads[pull.number] = self._checked(pull.number, pull.head.sha)
        cursor.heads, cursor.pulls_etag = heads, answer.headers.get("ETag", "")

    async def _read_head(self, number: int, sha: str) -> None:
        url = self._api.url(f"{self._path}/commits/{sha}/check-runs?per_page=100")
        etags = []
        async for answer in self._api.answers(url, self._checked(number, sha).etag, READING):
            etags.append(answer.headers.get("ETag", ""))
            for check in answer.decoded(Checks).check_runs:
                if (check.failed_at or 0) >= self.cursor.start:
                    self._found += await self._events.checked(self._watch, number, check)
        if etags:
            self.cursor.heads[number] = Checked(sha, etags[0] if len(etags) == 1 else "")

    def _checked(self, number: int, sha: str) -> Checked:
        known = self.cursor.heads.get(number)
        return known if known and known.sha == sha else Checked(sha)
