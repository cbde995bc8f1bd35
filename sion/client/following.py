"""A stream of events that goes on at another node where it broke off."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import ExitStack, aclosing
from functools import partial

from aiohttp import ClientResponse

from sion import api
from sion.client.connection import Connection
from sion.client.endpoint import Endpoint, Query
from sion.client.errors import Miss
from sion.client.failover import height_if_ready
from sion.ledger.headers import Header
from sion.ledger.outcomes import INDEX_BITS

QUIET_SECONDS = 5.0
"""With no event for this long, a node among several must say that it is ready."""
RESUME_PAUSE_SECONDS = 0.2


async def follow(
    connection: Connection, start: int | None, account: bytes | None
) -> AsyncGenerator[api.EventView, None]:
    """A lone node's stream ends when that node does. Among several, one must always answer."""
    nodes = connection.nodes
    if start is None and nodes.several:  # each would have a "now" of its own
        head = await connection.get("/v1/head", api.Anchor)
        start = Header.decode(head.certified_header).height + 1 << INDEX_BITS
    given = 0  # of the events at `start`, since a stream may break among a transaction's
    while True:
        query, to_skip = events_query(start, account), given
        with ExitStack() as opened:
            node, response = await connection.ask(partial(_open, connection, query, opened))
            try:
                async with aclosing(_events(node, response, nodes.several)) as events:
                    async for event in events:
                        if event.position != start:
                            start, given, to_skip = event.position, 0, 0
                        if to_skip:
                            to_skip -= 1
                        else:
                            given += 1
                            yield event
            except Miss as miss:
                if not nodes.several:
                    raise miss.error from None
        if not nodes.several:
            return
        nodes.move_on_from(node)
        await asyncio.sleep(RESUME_PAUSE_SECONDS)


def events_query(start: int | None, account: bytes | None) -> Query:
    query: Query = {} if start is None else {"from": start}
    return query | ({"account": account.hex()} if account else {})


async def _open(
    connection: Connection, query: Query, opened: ExitStack, node: Endpoint
) -> tuple[Endpoint, ClientResponse]:
    response = await node.open_stream("/v1/events/stream", query | connection.since())
    opened.callback(response.close)
    return node, response


async def _events(
    node: Endpoint, response: ClientResponse, watched: bool
) -> AsyncGenerator[api.EventView, None]:
    """A node that is cut off from the others keeps its stream alive, with nothing in it."""
    clock = asyncio.get_running_loop().time
    trusted_until = clock() + QUIET_SECONDS
    async for line in node.lines(response, QUIET_SECONDS if watched else None):
        if line.startswith(b"data:"):
            event = node.decode(line[5:], api.EventView)
            node.told_of(event.height)
            yield event
        elif not watched or clock() < trusted_until:
            continue
        elif await height_if_ready(node) is None:
            return
        trusted_until = clock() + QUIET_SECONDS
