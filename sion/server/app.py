"""The HTTP server of `sion agent serve`: its groups of routes, put together."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from sion.server.access import Access
from sion.server.agents import Agents
from sion.server.groups import Group, Site
from sion.server.memory_routes import MemoryRoutes
from sion.server.message_routes import message_routes
from sion.server.metrics import Metrics
from sion.server.trust_routes import trust_routes
from sion.server.turns import Turns

if TYPE_CHECKING:
    from sion.chat.chats import Chats

ADDRESS_DEFAULT = "127.0.0.1:8790"

Extension = Callable[[Turns, Access], Sequence[Group]]
"""Gives further routes."""


@asynccontextmanager
async def serving(
    agents: Agents,
    chats: "Chats",
    host: str,
    port: int,
    *,
    machine_token: str | None = None,
    extensions: Sequence[Extension] = (),
) -> AsyncIterator[str]:
    """Gives its URL. Port 0 takes any free port."""
    access, metrics = Access(machine_token), Metrics()
    turns = Turns(chats, metrics)
    groups = [
        message_routes(turns, access),
        *(group for extension in extensions for group in extension(turns, access)),
        MemoryRoutes(agents).group(access),
        trust_routes(agents),
    ]
    site = Site("sion agent", groups, access.any_token, metrics)
    async with site.serving(host, port, turns.close) as url:
        yield url
