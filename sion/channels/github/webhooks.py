"""GitHub's signed deliveries."""

import asyncio
import hmac
from collections.abc import Awaitable, Callable, Collection
from urllib.parse import unquote_to_bytes

import msgspec
from aiohttp import web
from msgspec import Struct

from sion.channels import Event, Reading, Take
from sion.channels.github import NAME, repository_of
from sion.channels.github.api import Api
from sion.channels.github.events import Events
from sion.channels.github.pace import READING
from sion.channels.github.polling import Watched
from sion.channels.github.shapes import Check, Comment, Issue, IssueEvent, User, is_user
from sion.errors import SionError

BODY_BYTES_MAX = 2 << 20
LOOK_UP_SECONDS = 5
"""GitHub waits ten for the answer."""

_ACTIONS = {
    "issues": ("opened", "assigned"),
    "pull_request": ("opened", "assigned"),
    "issue_comment": ("created", "edited"),
    "pull_request_review_comment": ("created", "edited"),
    "check_run": ("completed",),
}


class _Repository(Struct):
    full_name: str


class _Envelope(Struct):
    action: str | None = None
    repository: _Repository | None = None


class _Delivery(Struct):
    action: str
    sender: User | None = None
    assignee: User | None = None
    issue: Issue | None = None
    pull_request: Issue | None = None
    comment: Comment | None = None
    check_run: Check | None = None


class Receiver:
    def __init__(
        self,
        api: Api,
        events: Callable[[], Awaitable[Events]],
        watched: Watched,
        secret: str,
        watches: Callable[[], Collection[str]],
        take: Take,
    ) -> None:
        self._api = api
        self._events = events
        self._watched = watched
        self._secret = secret.encode()
        self._watches = watches
        self._take = take

    def app(self) -> web.Application:
        app = web.Application(
            client_max_size=BODY_BYTES_MAX, handler_args={"auto_decompress": False}
        )
        app.router.add_post("/{path:.*}", self._receive)
        return app

    async def _receive(self, request: web.Request) -> web.Response:
        body, kind = await self._signed_body(request), request.headers.get("X-GitHub-Event")
        if body.startswith(b"payload="):
            body = unquote_to_bytes(body.removeprefix(b"payload=").replace(b"+", b" "))
        try:
            envelope = msgspec.json.decode(body, type=_Envelope)
            if not kind:
                raise _malformed()
            watch = f"{NAME}:{envelope.repository.full_name.lower()}" if envelope.repository else ""
            if envelope.action not in _ACTIONS.get(kind, ()) or watch not in self._watches():
                return web.Response(text="not watched\n")
            delivery = msgspec.json.decode(body, type=_Delivery)
        except (ValueError, RecursionError):
            raise _malformed() from None
        try:
            async with asyncio.timeout(LOOK_UP_SECONDS):
                events = await self._events_of(watch, delivery)
            if events:
                await self._take(Reading(events))
        except (SionError, TimeoutError):
            raise web.HTTPServiceUnavailable(text="not stored; a poll will find it\n") from None
        return web.Response(text="stored\n" if events else "nothing to take\n")

    async def _signed_body(self, request: web.Request) -> bytes:
        if (size := request.content_length or 0) > BODY_BYTES_MAX:
            raise web.HTTPRequestEntityTooLarge(BODY_BYTES_MAX, size)
        if given := request.headers.get("X-Hub-Signature-256"):
            body = await request.read()
            right = "sha256=" + hmac.digest(self._secret, body, "sha256").hex()
            if given.isascii() and hmac.compare_digest(given, right):
                return body
        raise web.HTTPUnauthorized(text="the signature is wrong; check the webhook's secret\n")

    async def _events_of(self, watch: str, delivery: _Delivery) -> list[Event]:
        events, issue = await self._events(), delivery.issue or delivery.pull_request
        if check := delivery.check_run:
            # A fork's check names no pull request, and is left to the polls.
            numbers = [p.number for p in check.pull_requests if p.head.sha == check.head_sha]
            return await events.checked(watch, numbers[0], check) if numbers else []
        if not issue:
            raise _malformed()
        events.remember(watch, issue)
        if delivery.action == "opened":
            return events.opened(watch, issue)
        if delivery.action == "assigned":
            is_to_agent = is_user(delivery.assignee, events.login)
            return await self._assignments(events, watch, issue.number) if is_to_agent else []
        if not (comment := delivery.comment):
            raise _malformed()
        addressed = await events.is_addressed(watch, comment, {})
        if delivery.action == "edited":
            cursor = self._watched.cursors.get(watch)
            is_since_start = cursor and comment.created_at.timestamp() >= cursor.start
            if not (addressed and is_since_start and delivery.sender == comment.user):
                return []
        return await events.commented(watch, comment, addressed=addressed)

    async def _assignments(self, events: Events, watch: str, number: int) -> list[Event]:
        """A delivery lacks the id under which a poll will find the assignment."""
        url = self._api.url(f"/repos/{repository_of(watch)}/issues/events")
        for change in (await self._api.request(url, share=READING)).decoded(list[IssueEvent]):
            is_there = change.issue and change.issue.number == number
            if is_there and is_user(change.assignee, events.login):
                return events.assigned(watch, change)
        return []


def _malformed() -> web.HTTPBadRequest:
    return web.HTTPBadRequest(text="this is not a delivery as GitHub makes them\n")
