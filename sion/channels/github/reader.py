"""One reading of one repository, through the REST API."""

import asyncio
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import TypeVar

from msgspec.structs import replace
from yarl import URL

from sion.channels import Event
from sion.channels.github import query, repository_of
from sion.channels.github.api import Api
from sion.channels.github.cursors import Checked, Cursor, Mark
from sion.channels.github.events import GONE, Events
from sion.channels.github.pace import READING, GitHubError, Limited
from sion.channels.github.shapes import Checks, Comment, Issue, IssueEvent, is_user, stamp

Listed = TypeVar("Listed", Issue, Comment, IssueEvent)

ISSUES = "issues"
PULLS_CHECKED_MAX = 30
PULLS_FOLLOWED_MAX = 30

_COMMENTS = "issues/comments"
_REVIEWS = "pulls/comments"
_CHANGES = "issues/events"
# Newest first, so that the first page's ETag speaks for the whole list.
_NEWEST = "sort=updated&direction=desc"
_QUERIES = {ISSUES: f"state=all&{_NEWEST}", _COMMENTS: _NEWEST, _REVIEWS: _NEWEST}
_LISTED_BEFORE_MOVING_ON = 20
_PASSES_MAX = 3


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

    async def read(
        self, failing: Iterable[query.Updated], sweep: Callable[[], bool] | None
    ) -> list[Event]:
        """A sweep also reads what can change unannounced: edits, and the heads' checks.

        It asks `sweep` before each head, and leaves those for which there is no room to the next.
        """
        due = await self._read_issues()
        if sweep and not self._before.unswept:
            due |= self._before.marks.keys() & {_COMMENTS, _REVIEWS}
        for name in (_COMMENTS, _REVIEWS):
            if name in due:
                await self._read_comments(name)
        if _CHANGES in due:
            # Nothing from an earlier reading's time counts, so that few pages are read.
            for change in await self._list(_CHANGES, list[IssueEvent], self._before.floor(ISSUES)):
                self._found += self._events.assigned(self._watch, change)
        await self._read_checks({pull.number: pull.head_ref_oid for pull in failing}, sweep)
        return sorted(self._found, key=attrgetter("at_seconds"))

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
        cursor, floor = self.cursor, self._before.floor(name)
        reviews: dict[int, list[Comment]] = {}
        for comment in sorted(await self._list(name, list[Comment], floor), key=attrgetter("id")):
            if comment.created_at.timestamp() < cursor.start:
                continue
            is_own = is_user(comment.user, self._events.login)
            if is_own and f"/pull/{comment.number}#" in (comment.html_url or ""):
                others = (number for number in cursor.followed if number != comment.number)
                cursor.followed = (*others, comment.number)[-PULLS_FOLLOWED_MAX:]
            addressed = await self._events.is_addressed(self._watch, comment, reviews)
            is_authors: bool | None = comment.updated_at == comment.created_at
            # A review's comments on the agent's own pull request look edited, and may correct it.
            if not (is_authors or is_own) and (addressed or comment.number in cursor.followed):
                is_authors = await query.is_its_authors(self._api, comment)
                if is_authors is None and addressed:
                    cursor.marks[name] = self._before.mark(name)
                    cursor.unsettled = tuple({*cursor.unsettled, name})
            self._found += await self._events.commented(
                self._watch,
                comment,
                addressed=addressed and bool(is_authors),
                is_authors=bool(is_authors),
            )

    async def _list(self, name: str, kind: type[list[Listed]], floor: int) -> list[Listed]:
        """What changed from `floor` on, oldest first."""
        mark, began = self._before.mark(name), self._api.pace.now()
        asked = "per_page=100"
        if name in _QUERIES:
            asked += f"&{_QUERIES[name]}&since={stamp(mark.since)}"
        url = self._api.plain_url(f"{self._path}/{name}", asked)
        items: dict[int, Listed] = {}
        etag = mark.etag
        for again in range(_PASSES_MAX):
            listed, pages = await self._read_pages(url, "" if again else etag, kind, floor)
            items |= {item.id: item for item in listed}
            etag = pages[0][1] if pages else etag
            # An item that is changed or deleted meanwhile can slip onto a page already read.
            if len(pages) <= 1 or await self._are_unchanged(pages[:-1]):
                break
        read = int(min(began, self._api.pace.now()))
        is_long = len(items) > _LISTED_BEFORE_MOVING_ON and name in _QUERIES
        self.cursor.marks[name] = Mark(floor, read) if is_long else Mark(mark.since, read, etag)
        return [item for item in reversed(items.values()) if item.updated_at.timestamp() >= floor]

    async def _read_pages(
        self, url: URL, etag: str, kind: type[list[Listed]], floor: int
    ) -> tuple[list[Listed], list[tuple[URL, str]]]:
        """The items as far back as `floor`, and their pages' ETags. Neither, if `etag` holds."""
        # The readers then send one after another, and not each between two others' decoding.
        # With the CPU's caches warm, that saves a tenth of a busy poll.
        await asyncio.sleep(0)
        # Not `Api.answers`, since to leave an async generator early costs a task.
        items: list[Listed] = []
        pages: list[tuple[URL, str]] = []
        while (page := await self._api.request(url, etag=etag, share=READING)).status != 304:
            items += page.decoded(kind)
            pages.append((page.url, page.headers.get("ETag", "")))
            is_far_enough = items and items[-1].updated_at.timestamp() < floor
            if is_far_enough or not (following := self._api.page_after(page, len(pages))):
                break
            url, etag = following, ""
        return items, pages

    async def _are_unchanged(self, pages: list[tuple[URL, str]]) -> bool:
        for url, etag in pages:
            if (await self._api.request(url, etag=etag, share=READING)).status != 304:
                return False
        return True

    async def _read_checks(self, heads: dict[int, str], sweep: Callable[[], bool] | None) -> None:
        """A token that may not read checks still reads all else."""
        if not (heads or sweep):
            return
        try:
            for number, sha in heads.items():
                await self._read_head(number, sha)
            if sweep:
                await self._sweep(sweep)
            self.cursor.checks_trouble = None
        except GitHubError as error:
            if error.status not in (403, 404):
                self.cursor.failing = ()  # The next poll tries again.
            if not isinstance(error, Limited):
                self.cursor.swept, self.cursor.unswept = int(self._api.pace.now()), ()
                self.cursor.checks_trouble = f"its checks cannot be read: {error}"

    async def _sweep(self, has_room: Callable[[], bool]) -> None:
        cursor = self.cursor
        if not cursor.unswept:
            await self._read_heads()
            cursor.unswept = tuple(dict.fromkeys([*reversed(cursor.followed), *cursor.heads]))
        while cursor.unswept:
            if not has_room():
                return
            number = cursor.unswept[0]
            known = cursor.heads.get(number)
            if sha := known.sha if known else await self._open_head(number):
                await self._read_head(number, sha)
            else:
                cursor.followed = tuple(each for each in cursor.followed if each != number)
            cursor.unswept = cursor.unswept[1:]
        cursor.swept = int(self._api.pace.now())

    async def _open_head(self, number: int) -> str | None:
        url = self._api.url(f"{self._path}/pulls/{number}")
        try:
            pull = (await self._api.request(url, share=READING)).decoded(Issue)
        except GitHubError as error:
            if error.status in GONE:
                return None
            raise
        return pull.head.sha if pull.head and pull.state == "open" else None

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
