"""Mattermost's REST API and its WebSocket, and what both say of a post."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, TypeVar

import aiohttp
from msgspec import Meta, Raw, Struct, field

from sion.channels import SendFailed
from sion.channels.feed import Feed
from sion.channels.rest import ANSWER_SECONDS_MAX, Answer, Rest, base_url, well_formed

_WAY_IN = "set MATTERMOST_TOKEN to a bot account's access token, from Integrations > Bot Accounts"
_WAYS_OUT = {
    403: "check the channel's id, and add the bot to its team and to the channel",
    413: "the server takes no file so large",
}

T = TypeVar("T")
Id = Annotated[str, Meta(pattern="^[a-z0-9]{26}$")]


class User(Struct):
    id: Id
    username: str = ""
    is_bot: bool = False


class FileInfo(Struct):
    id: Id
    name: str = ""
    size: int | None = None
    mime_type: str = ""


class _Metadata(Struct):
    files: list[FileInfo] | None = None


class Post(Struct):
    id: Id
    channel_id: Id
    user_id: Id
    create_at: int
    root_id: Annotated[str, Meta(pattern="^([a-z0-9]{26})?$")] = ""
    type: str = ""
    message: str = ""
    props: dict[str, Any] | None = None
    file_ids: list[Id] | None = None
    metadata: _Metadata | None = None

    def prop(self, name: str) -> Any:
        return (self.props or {}).get(name)


class Page(Struct):
    order: list[Id]
    """Newest first."""
    posts: dict[str, Raw]

    def listed(self) -> list[Post]:
        found = (well_formed(self.posts.get(each, b""), Post) for each in self.order)
        return list(filter(None, found))


class _Data(Struct):
    post: str = ""


class Event(Struct):
    event: str = ""
    data: _Data = field(default_factory=_Data)


class _Error(Struct):
    message: str


class Api:
    def __init__(self, session: aiohttp.ClientSession, values: Mapping[str, str]) -> None:
        base, self._token = base_url(values, "MATTERMOST_URL"), values["MATTERMOST_TOKEN"]
        self.base = base.with_path(base.path.rstrip("/").removesuffix("/api/v4") + "/api/v4")
        self._rest = Rest(session, "Mattermost", "MATTERMOST_URL", _WAY_IN, [self._token])

    async def call(self, method: str, path: str, kind: type[T], **request: Any) -> T:
        return self._rest.decoded(await self.exchange(method, path, **request), kind)

    async def exchange(self, method: str, path: str, **request: Any) -> Answer:
        headers = {"Authorization": f"Bearer {self._token}"}
        answer = await self._rest.exchange(method, self.base / path, headers=headers, **request)
        if answer.status not in (200, 201):
            error = well_formed(answer.body, _Error)
            is_another_site = not error and answer.status in (301, 302, 307, 308, 404, 405)
            way_out = "check MATTERMOST_URL" if is_another_site else _WAYS_OUT.get(answer.status)
            raise self._rest.failure(answer, error.message if error else "", way_out or "")
        return answer

    async def receive(self, feed: Feed[Event]) -> None:
        """Until the socket ends."""
        is_greeted = False
        async with self._rest.socket(str(self.base / "websocket")) as socket:
            challenge = {"action": "authentication_challenge", "data": {"token": self._token}}
            await socket.send_json({"seq": 1} | challenge)
            with suppress(TimeoutError):
                async with asyncio.timeout(ANSWER_SECONDS_MAX) as deadline:
                    async for received in socket:
                        is_text = received.type is aiohttp.WSMsgType.TEXT
                        match well_formed(received.data, Event) if is_text else None:
                            case Event(event="hello"):
                                is_greeted = True
                                deadline.reschedule(None)
                                await feed.connected()
                            case Event(event="posted" | "post_edited") as event:
                                await feed.push(event)
        if not is_greeted:
            raise SendFailed("Mattermost's socket ended before its greeting")
