"""What was said while there was no session to replay it."""

from collections.abc import AsyncIterator, Collection

from msgspec import Raw, Struct

from sion.channels.discord.api import Api
from sion.channels.discord.shapes import Channel, Id, Post, Threads
from sion.channels.rest import well_formed

PAGE_MAX = 100


class _Listed(Struct):
    id: Id


async def pages_after(api: Api, chats: Collection[str], after: int) -> AsyncIterator[list[Post]]:
    """Of these channels and their threads, each oldest first."""
    for channel in await _with_threads(api, chats):
        start = after
        while start < int(channel.last_message_id or 0):
            query = {"after": start, "limit": PAGE_MAX}
            page = await api.find(f"channels/{channel.id}/messages", list[Raw], params=query) or []
            yield [post for each in reversed(page) if (post := well_formed(each, Post))]
            ids = [int(listed.id) for each in page if (listed := well_formed(each, _Listed))]
            if max(ids, default=0) <= start:
                break
            start = max(ids)


async def _with_threads(api: Api, chats: Collection[str]) -> list[Channel]:
    channels = [found for each in chats if (found := await api.find(f"channels/{each}", Channel))]
    shared = [each for each in channels if each.guild_id]
    paths = {f"guilds/{each.guild_id}/threads/active" for each in shared}
    paths |= {f"channels/{each.id}/threads/archived/public" for each in shared}
    for path in sorted(paths):
        if listed := await api.find(path, Threads):
            channels += [each for each in listed.threads if each.parent_id in chats]
    return channels
