"""How the tools that a server lists stand to its pins, and pinning them."""

import asyncio
import json
from dataclasses import dataclass
from typing import Literal

from mcp.shared.inbound import find_invalid_x_mcp_header

from sion.agent.mcp.connection import Route
from sion.agent.mcp.definitions import Definition, digest_of
from sion.agent.mcp.link import Link
from sion.agent.mcp.listing import Offer
from sion.agent.mcp.schemas import InputSchema, Unusable, input_schema
from sion.agent.mcp.servers import Server, Servers
from sion.agent.mcp.transport import Unavailable
from sion.errors import SionError


@dataclass(frozen=True)
class Usable:
    definition: Definition
    schema: InputSchema
    pin: Definition | None

    @property
    def standing(self) -> Literal["new", "changed", "pinned"]:
        if self.pin is None:
            return "new"
        return "pinned" if self.pin.digest == self.definition.digest else "changed"


@dataclass(frozen=True)
class Review:
    server: Server
    usable: list[Usable]
    unusable: dict[str, str]
    """By name, with the reason."""
    gone: list[str]
    cut_short: str | None

    @property
    def digest(self) -> str:
        return digest_of(sorted(tool.definition.digest for tool in self.usable))

    @property
    def is_pinned(self) -> bool:
        unchanged = all(tool.standing == "pinned" for tool in self.usable)
        return unchanged and not self.gone and self.server.pins is not None

    def record(self, *, accept: bool) -> None:
        """Pins it, or notes that it was shown. It blocks.

        A server could show one thing to a review and another to the acceptance that follows.
        """
        with Servers().changing(self.server.name) as server:
            if (server.url, server.command) != (self.server.url, self.server.command):
                raise SionError(f"MCP server {server.name} was replaced; review it again")
            swapped = server.shown not in (None, self.digest)
            server.shown = self.digest
            if accept and not swapped:
                server.pins = {tool.definition.name: tool.definition for tool in self.usable}
                server.shown = None
        if accept and swapped:
            raise SionError(
                f"the tools of MCP server {server.name} are not those that the last review showed, "
                "so nothing was pinned; read them above, and accept again"
            )


async def review_of(link: Link) -> Review:
    listing = await link.tools()
    return await asyncio.to_thread(_judge, link.server, listing.items, listing.cut_short)


async def review(server: Server) -> Review:
    """Connects for just that."""
    try:
        async with Link(await asyncio.to_thread(Route, server)) as link:
            return await review_of(link)
    except Unavailable as error:
        raise SionError(f"cannot review MCP server {server.name}: {error}") from None


def _judge(server: Server, offers: list[Offer], cut_short: str | None) -> Review:
    pins = server.pins or {}
    usable, unusable = [], {}
    for offer in offers:
        try:
            usable.append(_usable(offer, pins.get(offer.name)))
        except Unusable as fault:
            unusable[offer.name] = str(fault)
    gone = sorted(pins.keys() - {tool.definition.name for tool in usable})
    return Review(server, usable, unusable, gone, cut_short)


def _usable(offer: Offer, pin: Definition | None) -> Usable:
    """Raises Unusable."""
    if (definition := offer.definition) is None:
        raise Unusable(offer.fault)
    try:
        pinned = pin is not None and pin.digest == definition.digest
        schema = input_schema(definition.input_schema, known_valid=pinned)
    except Unusable as fault:
        raise Unusable(f"its input schema {fault}") from None
    if not isinstance(definition.description, str | None):
        raise Unusable("its description is no text")
    if not isinstance(definition.annotations, dict | None):
        raise Unusable("its annotations are no object")
    if find_invalid_x_mcp_header(definition.input_schema):
        raise Unusable("its x-mcp-header marks do not follow the protocol")
    try:
        json.dumps(definition.parts, allow_nan=False)
    except ValueError:
        raise Unusable("it holds a number that JSON does not have") from None
    return Usable(definition, schema, pin)
