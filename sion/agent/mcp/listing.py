"""Reading a server's lists to their end, within bounds."""

import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import msgspec
from mcp import Client, ClientSession
from mcp_types import ListToolsResult, PaginatedResult
from mcp_types.methods import validate_server_result
from pydantic import ValidationError

from sion.agent.mcp.definitions import Definition
from sion.agent.mcp.schemas import InputSchema, Unusable, input_schema

PAGES_MAX = 100
ITEMS_MAX = 1000
DEFINITION_CHARACTERS_MAX = 32_000

_AS_SENT = "sion/tools"

Page = TypeVar("Page", bound=PaginatedResult)
Item = TypeVar("Item")


@dataclass(frozen=True)
class Listing(Generic[Item]):
    items: list[Item]
    cut_short: str | None
    """Why there may be more."""


@dataclass(frozen=True)
class Offer:
    """A listed tool."""

    definition: Definition | None
    """None if it was too large to keep."""
    name: str
    conforms: bool

    def checked(self) -> tuple[Definition, InputSchema]:
        """Raises Unusable, with a reason that stands alone. It takes a millisecond or more."""
        if self.definition is None:
            raise Unusable(f"its definition has over {DEFINITION_CHARACTERS_MAX:,} characters")
        try:
            schema = input_schema(self.definition.input_schema)
        except Unusable as fault:
            raise Unusable(f"its input schema {fault}") from None
        if not self.conforms:
            raise Unusable("its definition does not follow the protocol")
        return self.definition, schema


async def read_pages(
    fetch: Callable[..., Awaitable[Page]], items_of: Callable[[Page], Sequence[Item]]
) -> Listing[Item]:
    items: list[Item] = []
    cursors: set[str | None] = set()
    cursor = None
    for _ in range(PAGES_MAX):
        cursors.add(cursor)
        page = await fetch(cursor=cursor)
        items += items_of(page)
        if len(items) > ITEMS_MAX:
            return Listing(items[:ITEMS_MAX], f"it has over {ITEMS_MAX:,} entries")
        if (cursor := page.next_cursor) is None:  # An empty one is a cursor like any other.
            return Listing(items, None)
        if cursor in cursors:
            return Listing(items, "a cursor repeats")
    return Listing(items, f"it has over {PAGES_MAX} pages")


async def list_tools(client: Client) -> Listing[Offer]:
    """One offer for each name."""
    if client.server_capabilities.tools is None:
        return Listing([], None)
    listing = await read_pages(client.list_tools, _offers)
    offers: dict[str, Offer] = {}
    for offer in listing.items:
        # Of two definitions under one name, nobody can say which one a call would reach.
        if offers.setdefault(offer.name, offer) != offer:
            offers[offer.name] = Offer(offer.definition, offer.name, conforms=False)
    return Listing(list(offers.values()), listing.cut_short)


async def keep_tools_as_sent(
    message: Any, send: Callable[[Any], Awaitable[dict[str, Any]]]
) -> dict[str, Any]:
    """Middleware, without which the SDK refuses a whole page for one malformed tool."""
    page = await send(message)
    if message.method != "tools/list" or not isinstance(page.get("tools"), list):
        return page
    named = [
        tool
        for tool in page["tools"][: ITEMS_MAX + 1]
        if isinstance(tool, dict) and isinstance(tool.get("name"), str)
    ]
    conforming = [tool for tool in named if _conforms(message.context, page, tool)]
    return page | {"tools": conforming, "_meta": {_AS_SENT: named}}


def _conforms(session: ClientSession, page: dict[str, Any], tool: dict[str, Any]) -> bool:
    alone = page | {"tools": [tool], "ttlMs": 0}
    with suppress(ValidationError, ValueError):
        validate_server_result("tools/list", session.protocol_version or "", alone)
        json.dumps(tool, allow_nan=False)
        return True
    return False


def _offers(page: ListToolsResult) -> list[Offer]:
    conforming = {tool.name for tool in page.tools}
    offers = []
    for tool in (page.meta or {}).get(_AS_SENT, ()):
        definition = msgspec.convert(tool, Definition)
        fits = len(json.dumps(definition.parts, ensure_ascii=False)) <= DEFINITION_CHARACTERS_MAX
        name = definition.name[:DEFINITION_CHARACTERS_MAX]
        offers.append(Offer(definition if fits else None, name, name in conforming))
    return offers
