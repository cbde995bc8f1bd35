"""The routes from which another node takes a snapshot.

Only the state is exported. Headers and blocks never change, so they come straight from the log.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec
from aiohttp import web

from sion import api
from sion.api import parameters as p
from sion.api.routing import Route
from sion.ledger.headers import HEADER_BYTES, Header
from sion.ledger.snapshots import BLOCKS_MAX, SNAPSHOT_VERSION, Blocks, Manifest
from sion.node.base import Node
from sion.node.queries import NotFound, TooOld
from sion.node.sequencer import Busy, Unavailable
from sion.node.snapshot_exports import Export, Exports

HEADERS_MAX = 8192
PAGE_BYTES = 4 << 20
"""A page of blocks ends with the one that takes it past this."""
READERS_MAX = 2
"""Pages are read on this many threads, so that the other routes have the rest."""
REQUESTS_MAX = 32

_ABOVE = p.number("above", "The height that the caller has.")
_PART = p.number("part", "Which part, from 0.")
_FROM = p.number("from", "The first height to give.")
_HEIGHT = replace(p.HEIGHT, description="The snapshot's height.")

SNAPSHOT_ROUTES = [
    Route(
        "GET",
        "/v1/snapshot",
        "snapshot",
        "A recent snapshot's certified header, for a node that joins",
        api.MSGPACK,
        (_ABOVE,),
    ),
    Route(
        "GET",
        "/v1/snapshot/{height}/state",
        "snapshot_state",
        "A part of that snapshot's state",
        api.MSGPACK,
        (_HEIGHT, _PART),
    ),
    Route(
        "GET",
        "/v1/snapshot/{height}/headers",
        "snapshot_headers",
        "A page of the headers before it",
        api.MSGPACK,
        (_HEIGHT, _FROM),
    ),
    Route(
        "GET",
        "/v1/snapshot/{height}/blocks",
        "snapshot_blocks",
        "A page of the stored blocks up to it",
        api.MSGPACK,
        (_HEIGHT, _FROM),
    ),
]


class SnapshotApi:
    def __init__(self, node: Node, folder: Path) -> None:
        self._node, self._history = node, node.chain.history
        self._exports = Exports(node, folder)
        self._readers = asyncio.Semaphore(READERS_MAX)
        self._requests = self._applications = 0

    def mount(self, application: web.Application) -> None:
        for route in SNAPSHOT_ROUTES:
            application.router.add_route(route.method, route.path, getattr(self, route.name))
        application.cleanup_ctx.append(self._serving)

    async def snapshot(self, request: web.Request) -> web.Response:
        above = _ABOVE.optional(request) or 0
        self._check_height(above + 1)
        export = await self._exports.above(above)
        return await self._answer(partial(self._manifest, export.header, above))

    async def snapshot_state(self, request: web.Request) -> web.Response:
        height, number = _HEIGHT.required(request), _PART.optional(request) or 0
        if (export := self._exports.at(height)) is None:
            raise NotFound(f"the node keeps no snapshot of block {height}; ask /v1/snapshot")
        return await self._answer(partial(_part, export, number))

    async def snapshot_headers(self, request: web.Request) -> web.Response:
        height, first = _HEIGHT.required(request), _FROM.optional(request) or 0
        self._check_height(height)
        heights = range(first, min(first + HEADERS_MAX, height))
        return await self._answer(
            lambda: msgspec.msgpack.encode(self._history.encoded_headers(heights))
        )

    async def snapshot_blocks(self, request: web.Request) -> web.Response:
        height, first = _HEIGHT.required(request), _FROM.optional(request) or 0
        self._check_height(height)
        if first < self._history.first_height:
            raise TooOld(self._history, f"it cannot give block {first}")
        return await self._answer(
            partial(self._blocks, range(first, min(first + BLOCKS_MAX, height + 1)))
        )

    async def _serving(self, _: web.Application) -> AsyncIterator[None]:
        """The exports last while any application that serves them does."""
        if not self._applications:
            self._sweeping = asyncio.create_task(self._exports.sweep())
        self._applications += 1
        yield
        self._applications -= 1
        if not self._applications:
            self._sweeping.cancel()
            await asyncio.wait([self._sweeping])

    async def _answer(self, read: Callable[[], bytes]) -> web.Response:
        if self._requests >= REQUESTS_MAX:
            raise Busy(f"the node reads at most {REQUESTS_MAX} pages of snapshots; ask again")
        self._requests += 1
        try:
            async with self._readers:
                return web.Response(body=await asyncio.to_thread(read), content_type=api.MSGPACK)
        finally:
            self._requests -= 1

    def _check_height(self, height: int) -> None:
        if height > (newest := self._node.certificate.header.height):
            raise NotFound(f"there is no block {height}; the newest is {newest}")

    def _manifest(self, header: Header, above: int) -> bytes:
        certificate, history = self._node.certificate_from(header.height), self._history
        if not certificate.signatures:
            raise Unavailable("the node has no certificate yet")
        proof = history.header_proof(header.height, certificate.header)
        known = history.header(above), history.header_proof(above, header)
        return msgspec.msgpack.encode(
            Manifest(SNAPSHOT_VERSION, header, proof, certificate, *known)
        )

    def _blocks(self, heights: range) -> bytes:
        bodies, size = [], 0
        for height in heights:
            bodies.append(self._history.record(height)[HEADER_BYTES:])
            if (size := size + len(bodies[-1])) > PAGE_BYTES:
                break
        return msgspec.msgpack.encode(Blocks(bodies))


def _part(export: Export, number: int) -> bytes:
    if (part := export.part(number)) is None:
        raise NotFound(f"the snapshot of block {export.header.height} has no part {number}")
    return part
