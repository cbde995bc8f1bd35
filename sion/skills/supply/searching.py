"""Searching the registry. The node ranks; what is said of each release is proven."""

import asyncio

from sion.client import Client
from sion.errors import SionError
from sion.skills.supply.backers import Backed, read_backed
from sion.skills.supply.registry import read_release
from sion.trust.releases import BadRelease

HITS_MAX = 100


async def search(client: Client, words: str, start: int, limit: int) -> tuple[list[Backed], bool]:
    """The hits from the rank `start` on, and whether there are more."""
    if not words.strip():
        raise SionError("say in a few words what the skill is to do")
    page = await client.releases(words, start, limit)
    named = dict.fromkeys(hit.id for hit in page.releases[:limit])
    hits = await asyncio.gather(*(_proven(client, each) for each in named))
    return list(filter(None, hits)), page.next is not None


async def _proven(client: Client, identifier: str) -> Backed | None:
    try:
        published = await read_release(client, identifier)
    except BadRelease:
        return None
    return await read_backed(client, published) if published.info.status == "Active" else None
