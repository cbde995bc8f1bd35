from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from io import BytesIO
from typing import Annotated

from msgspec import Meta, Struct

from sion.channels import ChannelError, SendFailed, Setting
from sion.channels.adapters import Adapter, Inlet, Mark
from sion.channels.feed import Feed
from sion.channels.mattermost.api import Api, FileInfo, Page, Post, User
from sion.channels.mattermost.reading import Reader
from sion.channels.messages import Address, Attachment, Message
from sion.channels.rest import FILE_SECONDS_MAX, open_session, unless_refused
from sion.channels.splitting import Chunk

POSTS_SEARCHED = 60
"""For a repeated post's key. The server knows a `pending_post_id` for only 30 seconds."""

_KEY = "sion_key"
_EMOJI = {Mark.SEEN: "eyes", Mark.ANSWERED: "white_check_mark", Mark.FAILED: "warning"}


class _Uploaded(Struct):
    file_infos: Annotated[list[FileInfo], Meta(min_length=1)]


@asynccontextmanager
async def open_adapter(values: Mapping[str, str], setting: Setting) -> AsyncIterator[Adapter]:
    async with open_session() as session:
        yield Mattermost(Api(session, values), setting)


class Mattermost(Adapter):
    def __init__(self, api: Api, setting: Setting) -> None:
        self._api, self._setting = api, setting
        self._me: User | None = None

    async def identify(self) -> str:
        return await self._own_id()

    async def listen(self, inlet: Inlet) -> None:
        # The socket closes without a word on a token that is refused.
        self._me = await self._api.call("GET", "users/me", User)
        reader = Reader(self._api, self._me, self._setting)
        feed = Feed(inlet, self._setting, reader.message_of, reader.backlog_of)
        await feed.run(self._api.receive(feed))

    async def post(
        self, address: Address, chunk: Chunk, key: str, preview: str | None = None
    ) -> None:
        await self.preview(address, chunk, key, preview)

    async def preview(self, address: Address, chunk: Chunk, key: str, shown: str | None) -> str:
        if shown and await self._edit(shown, chunk.text):
            return shown
        found = await self._find(address, key, but=shown)
        if found and (found.message == chunk.text or await self._edit(found.id, chunk.text)):
            return found.id
        stale = found.id if found else shown
        posted = await self._create(address, key, stale or "", message=chunk.text)
        if stale:
            with suppress(ChannelError):
                await self._api.exchange("DELETE", f"posts/{stale}")
        return posted.id

    async def typing(self, address: Address) -> None:
        place = {"channel_id": address.chat, "parent_id": address.thread}
        await self._api.exchange("POST", "users/me/typing", json=place)

    async def react(self, message: Message, mark: Mark) -> None:
        me = await self._own_id()
        reaction = {"user_id": me, "post_id": message.id, "emoji_name": _EMOJI[mark]}
        await self._api.exchange("POST", "reactions", json=reaction)
        for other in (emoji for each, emoji in _EMOJI.items() if each != mark):
            await self._api.exchange("DELETE", f"users/{me}/posts/{message.id}/reactions/{other}")

    async def upload(self, address: Address, name: str, content: bytes, key: str) -> None:
        if not content:
            raise SendFailed("Mattermost takes no empty file", final=True)
        if await self._find(address, key):
            return
        uploaded = await self._api.call(
            "POST",
            "files",
            _Uploaded,
            params={"channel_id": address.chat, "filename": name},
            data=BytesIO(content),
            seconds=FILE_SECONDS_MAX,
        )
        await self._create(address, key, file_ids=[uploaded.file_infos[0].id])

    async def download(self, attachment: Attachment, bytes_max: int) -> bytes:
        answer = await self._api.exchange(
            "GET", f"files/{attachment.source}", seconds=FILE_SECONDS_MAX, bytes_max=bytes_max
        )
        return answer.body

    async def _own_id(self) -> str:
        self._me = self._me or await self._api.call("GET", "users/me", User)
        return self._me.id

    async def _find(self, address: Address, key: str, but: str | None = None) -> Post | None:
        me, query = await self._own_id(), {"per_page": POSTS_SEARCHED}
        page = await self._api.call("GET", f"channels/{address.chat}/posts", Page, params=query)
        own = (post for post in page.listed() if post.user_id == me and post.id != but)
        return next((post for post in own if post.prop(_KEY) == key), None)

    async def _create(self, address: Address, key: str, stale: str = "", **content: object) -> Post:
        post = {
            "channel_id": address.chat,
            "root_id": address.thread,
            "pending_post_id": f"{await self._own_id()}:{key}{stale}",
            # With `unsafe_links` neither the server nor an app fetches what a post links to.
            "props": {_KEY: key, "unsafe_links": "true"},
        }
        return await self._api.call("POST", "posts", Post, json=post | content)

    async def _edit(self, post_id: str, text: str) -> bool:
        """False if it was deleted, or the server allows no more edits of it."""
        patching = self._api.exchange("PUT", f"posts/{post_id}/patch", json={"message": text})
        return await unless_refused(patching) is not None
