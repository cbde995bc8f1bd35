"""GitHub's objects as events, the same from a poll and from a webhook."""

from collections import OrderedDict

from msgspec import Struct

from sion.channels import Author, Event
from sion.channels.github import repository_of
from sion.channels.github.api import Api
from sion.channels.github.pace import READING, GitHubError
from sion.channels.github.shapes import Check, Comment, Issue, IssueEvent, Output, User, is_user
from sion.channels.mentions import mentions
from sion.text import clipped

GONE = (301, 404, 410)
THREADS_KEPT = 2000
OPENING_CHARACTERS_MAX = 16_000
CHECK_CHARACTERS_MAX = 2000


class Thread(Struct, frozen=True, gc=False):
    subject: str | None = None
    opener: Author | None = None
    opening: str | None = None
    is_open: bool = False


class Events:
    """Each method gives no event for what the agent did itself."""

    def __init__(self, api: Api, login: str) -> None:
        self.login = login
        self._api = api
        self._threads: OrderedDict[tuple[str, int], Thread] = OrderedDict()

    def remember(self, watch: str, issue: Issue) -> Thread:
        subject = f"{'Pull request' if issue.is_pull else 'Issue'} #{issue.number}: {issue.title}"
        opening = (issue.body or "")[:OPENING_CHARACTERS_MAX] or None
        thread = Thread(subject, _author(issue.user), opening, issue.state == "open")
        self._threads[watch, issue.number] = thread
        self._threads.move_to_end((watch, issue.number))
        if len(self._threads) > THREADS_KEPT:
            self._threads.popitem(last=False)
        return thread

    def opened(self, watch: str, issue: Issue) -> list[Event]:
        if is_user(issue.user, self.login):
            return []
        thread, body = self.remember(watch, issue), (issue.body or "").strip()
        event = Event(
            id=f"{watch}/issue/{issue.number}",
            watch=watch,
            thread=f"{watch}#{issue.number}",
            author=_author(issue.user),
            text=f"{thread.subject}: {body}" if body else f"{thread.subject}",
            addressed=mentions(issue.title, self.login) or mentions(issue.body or "", self.login),
            at_seconds=issue.created_at.timestamp(),
            url=issue.html_url,
            subject=thread.subject,
            opener=thread.opener,
        )
        return [event]

    def assigned(self, watch: str, change: IssueEvent) -> list[Event]:
        is_to_agent = change.event == "assigned" and is_user(change.assignee, self.login)
        if not (is_to_agent and change.issue) or is_user(change.assigner, self.login):
            return []
        thread = self.remember(watch, change.issue)
        event = Event(
            id=f"{watch}/assignment/{change.id}",
            watch=watch,
            thread=f"{watch}#{change.issue.number}",
            author=_author(change.assigner),
            text=f"Assigned to you: {thread.subject}",
            addressed=True,
            at_seconds=change.created_at.timestamp(),
            url=change.issue.html_url,
            subject=thread.subject,
            opener=thread.opener,
            opening=thread.opening,
        )
        return [event]

    async def commented(
        self, watch: str, comment: Comment, *, addressed: bool, is_authors: bool = True
    ) -> list[Event]:
        """`is_authors` is whether its words are known to be its author's own."""
        if is_user(comment.user, self.login):
            return []
        number, on_code = comment.number, not comment.issue_url
        thread = await self._thread(watch, number)
        event = Event(
            id=f"{watch}/{'review-comment' if on_code else 'comment'}/{comment.id}",
            watch=watch,
            thread=f"{watch}#{number}",
            author=_author(comment.user),
            text=comment.body or "",
            addressed=addressed,
            at_seconds=comment.created_at.timestamp(),
            reply_to=f"{watch}#{number}/review/{comment.top_id}" if on_code else None,
            url=comment.html_url,
            subject=thread.subject,
            opener=thread.opener,
            opening=thread.opening,
            is_message=is_authors,
        )
        return [event]

    async def checked(self, watch: str, number: int, check: Check) -> list[Event]:
        if check.failed_at is None or not (thread := await self._thread(watch, number)).is_open:
            return []
        output = check.output or Output()
        said = ": ".join(filter(None, (output.title, output.summary)))
        text = f"Check {check.name} ended in {check.conclusion} on commit {check.head_sha}"
        event = Event(
            id=f"{watch}/check/{check.id}",
            watch=watch,
            thread=f"{watch}#{number}",
            author=_author(User(f"{check.app.slug if check.app else ''}[bot]", "Bot")),
            text=f"{text}: {clipped(said, CHECK_CHARACTERS_MAX)}" if said else text,
            addressed=False,
            at_seconds=check.failed_at,
            url=check.html_url,
            subject=thread.subject,
            opener=thread.opener,
            opening=thread.opening,
        )
        return [event]

    async def is_addressed(
        self, watch: str, comment: Comment, reviews: dict[int, list[Comment]]
    ) -> bool:
        """`reviews` keeps the pull requests' review comments that had to be read for it."""
        if is_user(comment.user, self.login):
            return False
        if mentions(comment.body or "", self.login):
            return True
        if not comment.in_reply_to_id:
            return False
        if comment.number not in reviews:
            path = f"/repos/{repository_of(watch)}/pulls/{comment.number}/comments?per_page=100"
            pages = self._api.answers(self._api.url(path), share=READING)
            reviews[comment.number] = [
                each async for page in pages for each in page.decoded(list[Comment])
            ]
        # GitHub names only a thread's top comment, so a reply is to whoever else spoke last.
        earlier = [
            each
            for each in reviews[comment.number]
            if each.top_id == comment.top_id and each.id < comment.id and each.user != comment.user
        ]
        return bool(earlier) and is_user(max(earlier, key=lambda each: each.id).user, self.login)

    async def _thread(self, watch: str, number: int) -> Thread:
        if thread := self._threads.get((watch, number)):
            return thread
        url = self._api.url(f"/repos/{repository_of(watch)}/issues/{number}")
        try:
            answer = await self._api.request(url, share=READING)
        except GitHubError as error:
            if error.status in GONE:
                return Thread()
            raise
        return self.remember(watch, answer.decoded(Issue))


def _author(user: User | None) -> Author:
    if user is None:
        return Author("ghost", ())
    return Author(user.login, (user.login.lower(),), user.type == "Bot")
