"""Replies on Slack. In a thread an unfinished one is a stream, and elsewhere a post that is edited.

What is `shown` is the message's `ts`, and for a stream also the length and digest of its text.
"""

from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from zlib import crc32

from msgspec import Struct

from sion.channels import ChannelError
from sion.channels.messages import Address
from sion.channels.slack.api import Api, Outcome, Refused
from sion.channels.slack.mrkdwn import inert, unlinked
from sion.channels.splitting import Chunk

PREVIEWS_A_MINUTE = {"chat.update": 35, "chat.startStream": 15, "chat.appendStream": 80}
"""Over all chats. Slack's own limits are higher, and the rest is kept for finished replies."""


class _Posted(Struct):
    ts: str


class Poster:
    def __init__(self, api: Api, clock: Callable[[], float]) -> None:
        self._api, self._clock = api, clock
        self._previews: dict[str, deque[float]] = defaultdict(deque)

    async def post(self, address: Address, chunk: Chunk, preview: str | None) -> None:
        ts = await self._at_rest(address, preview) if preview else ""
        # Only a new post can say that its links get no preview.
        if ts and chunk.text == unlinked(chunk.text):
            with suppress(Refused):
                return await self._edit(address, ts, chunk.text)
        await self._create(address, chunk.text)
        if ts:
            with suppress(ChannelError):
                await self._api.call("chat.delete", Outcome, channel=address.chat, ts=ts)
        return None

    async def preview(self, address: Address, chunk: Chunk, shown: str | None) -> str:
        if not shown:
            streamed = await self._start_stream(address, inert(chunk.source))
            return streamed or await self._create(address, unlinked(chunk.text))
        if " " in shown and (streamed := await self._append(address, inert(chunk.source), shown)):
            return streamed
        if not self._has_room("chat.update"):
            return shown
        ts = await self._at_rest(address, shown)
        await self._edit(address, ts, unlinked(chunk.text))
        return ts

    async def _create(self, address: Address, text: str) -> str:
        posted = await self._api.call(
            "chat.postMessage",
            _Posted,
            channel=address.chat,
            thread_ts=address.thread,
            text=text,
            parse="none",
            unfurl_links="false",
            unfurl_media="false",
        )
        return posted.ts

    async def _edit(self, address: Address, ts: str, text: str) -> None:
        await self._api.call(
            "chat.update", Outcome, channel=address.chat, ts=ts, text=text, parse="none"
        )

    async def _start_stream(self, address: Address, text: str) -> str | None:
        team, _, user = address.reply.partition(":")
        if address.thread and user and self._has_room("chat.startStream"):
            with suppress(Refused):
                started = await self._api.call(
                    "chat.startStream",
                    _Posted,
                    channel=address.chat,
                    thread_ts=address.thread,
                    recipient_team_id=team,
                    recipient_user_id=user,
                    markdown_text=text,
                )
                return _streamed(started.ts, text)
        return None

    async def _append(self, address: Address, text: str, shown: str) -> str | None:
        """None if the text has changed, or Slack has ended the stream, as it does in minutes."""
        ts, length, _ = shown.split()
        if _streamed(ts, text[: int(length)]) != shown:
            return None
        if not ((more := text[int(length) :]).strip() and self._has_room("chat.appendStream")):
            return shown
        with suppress(Refused):
            await self._api.call(
                "chat.appendStream", Outcome, channel=address.chat, ts=ts, markdown_text=more
            )
            return _streamed(ts, text)
        return None

    async def _at_rest(self, address: Address, shown: str) -> str:
        """Its `ts`. A message cannot be edited while it streams."""
        ts, is_stream, _ = shown.partition(" ")
        if is_stream:
            with suppress(Refused):
                await self._api.call("chat.stopStream", Outcome, channel=address.chat, ts=ts)
        return ts

    def _has_room(self, method: str) -> bool:
        times, now = self._previews[method], self._clock()
        while times and abs(now - times[0]) >= 60:
            times.popleft()
        if has_room := len(times) < PREVIEWS_A_MINUTE[method]:
            times.append(now)
        return has_room


def _streamed(ts: str, text: str) -> str:
    return f"{ts} {len(text)} {crc32(text.encode())}"
