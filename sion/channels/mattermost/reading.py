"""Mattermost's events and history as messages."""

import re
from contextlib import suppress
from functools import partial
from typing import TypeVar

import msgspec
from msgspec import Struct

from sion.channels import Author, Setting
from sion.channels.feed import Backlog, unhurried
from sion.channels.mattermost.api import Api, Event, FileInfo, Page, Post, User
from sion.channels.mentions import prose
from sion.channels.messages import Address, Attachment, Message
from sion.channels.recent import Recent
from sion.channels.rest import unless_refused, well_formed

PAGE_SIZE = 200
PAGES_MAX = 25

_AUTOMATIC = ("from_bot", "from_plugin", "from_oauth_app")

T = TypeVar("T")


class _Channel(Struct):
    type: str


class _Card(Struct):
    """What an integration lays its words out in."""

    pretext: str | None = None
    title: str | None = None
    text: str | None = None


class Reader:
    def __init__(self, api: Api, me: User, setting: Setting) -> None:
        self._api, self._me, self._setting = api, me, setting
        # A name may hold dots, dashes and underscores, and a sentence may end in them.
        name = re.escape(me.username)
        self._mention = re.compile(rf"(?<![^\W_]|@)@{name}(?![._-]*[^\W_])", re.IGNORECASE)
        self._users = Recent[User](setting.clock, 60)
        self._channels = Recent[_Channel](setting.clock, 3600)
        self._roots = Recent[Post](setting.clock, 60)

    async def message_of(self, event: Event) -> Message | None:
        if not (post := well_formed(event.data.post, Post)):
            return None
        if not post.root_id:
            self._roots.put(post.id, post)
        return await self._message(post, is_edit=event.event == "post_edited")

    async def backlog_of(self, chat: str, since_seconds: float | None) -> Backlog:
        """By pages, since the parameter `since` gives any 1,000 posts and no way to the rest."""
        since = float("inf") if since_seconds is None else since_seconds
        query = {"per_page": str(1 if since_seconds is None else PAGE_SIZE)}
        posts: list[Post] = []
        for _ in range(PAGES_MAX):
            ask = partial(self._api.call, "GET", f"channels/{chat}/posts", Page, params=query)
            page = await unhurried(ask, self._setting)
            posts += page.listed()
            if len(page.order) < PAGE_SIZE or (posts and _seconds(posts[-1]) <= since):
                break
            query["before"] = page.order[-1]
        missed = [post for post in reversed(posts) if _seconds(post) > since]
        messages = [await self._message(post, is_edit=False) for post in missed]
        return Backlog(list(filter(None, messages)), max(map(_seconds, posts), default=0))

    async def _message(self, post: Post, *, is_edit: bool) -> Message | None:
        if post.type.startswith("system_") or self._is_own(post):
            return None
        channel = await self._look_up(self._channels, "channels", post.channel_id, _Channel)
        root = None
        if post.root_id:
            root = await self._look_up(self._roots, "posts", post.root_id, Post)
        is_direct = bool(channel and channel.type == "D")
        mentions = self._mention.search(prose(post.message))
        files = (post.metadata and post.metadata.files) or map(FileInfo, post.file_ids or ())
        return Message(
            id=post.id,
            address=Address(post.channel_id, post.root_id),
            author=await self._author(post),
            text=_text(post),
            at_seconds=_seconds(post),
            is_direct=is_direct,
            addressed=bool(is_direct or mentions or (root and self._is_own(root))),
            is_edit=is_edit,
            context=_text(root) if root else "",
            attachments=tuple(
                Attachment(each.name or each.id, each.id, each.size, each.mime_type)
                for each in files
            ),
        )

    def _is_own(self, post: Post) -> bool:
        return post.user_id == self._me.id

    async def _author(self, post: Post) -> Author:
        if _is_set(post, "from_webhook"):  # its account is its maker's, and its name is anyone's
            return Author(str(post.prop("override_username") or "webhook"), (), is_bot=True)
        user = await self._look_up(self._users, "users", post.user_id, User) or User(post.user_id)
        # People choose their names, and so could choose another's id.
        is_handle = user.username and not re.fullmatch("[a-z0-9]{26}", user.username.lower())
        handles = (user.id, user.username.lower()) if is_handle else (user.id,)
        is_bot = user.is_bot or any(_is_set(post, name) for name in _AUTOMATIC)
        return Author(user.username or user.id, handles, is_bot)

    async def _look_up(self, known: Recent[T], path: str, id_: str, kind: type[T]) -> T | None:
        """None if it is refused. A passing failure ends the connection, and history is read."""
        if found := known.get(id_):
            return found
        ask = partial(self._api.exchange, "GET", f"{path}/{id_}")
        answer = await unless_refused(unhurried(ask, self._setting))
        found = well_formed(answer.body, kind) if answer else None
        return found and known.put(id_, found)


def _seconds(post: Post) -> float:
    return post.create_at / 1000


def _is_set(post: Post, prop: str) -> bool:
    return post.prop(prop) in ("true", True)


def _text(post: Post) -> str:
    parts: list[str | None] = [post.message]
    with suppress(msgspec.ValidationError):
        for card in msgspec.convert(post.prop("attachments") or [], list[_Card]):
            parts += card.pretext, card.title, card.text
    return "\n".join(filter(None, parts))
