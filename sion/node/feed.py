"""The routes from which another node takes certified blocks, and the ends of epochs."""

import asyncio
from contextlib import suppress
from pathlib import Path

import msgspec
from aiohttp import web

from sion import api
from sion.api import parameters as p
from sion.api.routing import Route, json_response
from sion.ledger.headers import Certificate
from sion.node.base import Node
from sion.node.queries import NotFound
from sion.node.sequencer import Unavailable
from sion.node.snapshots import SnapshotApi
from sion.node.turns import Turns

BLOCKS_MAX = 512
PAGE_BYTES = 8 << 20
"""A page ends with the block that takes it past this."""
HANDOVERS_MAX = 16
WAIT_SECONDS = 20

_AFTER = p.number("after", "The height that the caller has.")
_EPOCH = p.number("epoch", "The epoch that the caller is in.")
_WAIT = p.flag("wait", f"Wait up to {WAIT_SECONDS} s for a later block.")

FEED_ROUTES = [
    Route(
        "GET",
        "/v1/epochs",
        "epochs",
        "The certificates that end epochs, each with the next validators",
        api.EpochsPage,
        (_EPOCH,),
    ),
    Route(
        "GET",
        "/v1/feed",
        "feed",
        "Certified blocks as they are stored, for another node",
        api.MSGPACK,
        (_AFTER, _EPOCH, _WAIT),
    ),
]


class FedBlock(msgspec.Struct):
    record: bytes
    proof: list[bytes]
    """That its header is in the certified one's history."""


class Feed(msgspec.Struct):
    """It stops at the end of the caller's epoch, whose validators the caller can check."""

    blocks: list[FedBlock]
    certificate: Certificate
    cursor: bytes


class FeedApi:
    def __init__(self, node: Node, folder: Path) -> None:
        self._node = node
        self._snapshots = SnapshotApi(node, folder)
        self._certified = asyncio.Event()
        self._closing = False
        self._pages = Turns()

    def mount(self, application: web.Application) -> None:
        for route in FEED_ROUTES:
            application.router.add_route(route.method, route.path, getattr(self, route.name))
        self._snapshots.mount(application)

    def on_certified(self) -> None:
        self._certified.set()
        self._certified = asyncio.Event()

    async def end_waits(self, _: web.Application) -> None:
        self._closing = True
        self.on_certified()

    async def epochs(self, request: web.Request) -> web.Response:
        epoch = _EPOCH.optional(request) or 0
        found = await asyncio.to_thread(self._node.handovers, epoch, HANDOVERS_MAX + 1)
        views = list(map(api.HandoverView.of, found[:HANDOVERS_MAX]))
        return json_response(api.EpochsPage(views, more=len(found) > HANDOVERS_MAX))

    async def feed(self, request: web.Request) -> web.Response:
        after, epoch = _AFTER.optional(request) or 0, _EPOCH.optional(request) or 0
        nothing_new = self._node.certificate.header.height <= after
        if _WAIT.optional(request) and nothing_new and not self._closing:
            with suppress(TimeoutError):
                async with asyncio.timeout(WAIT_SECONDS):
                    await self._certified.wait()
        body = await self._pages.take(lambda: self._page(after, epoch))
        return web.Response(body=body, content_type=api.MSGPACK)

    def _page(self, after: int, epoch: int) -> bytes:
        node, history = self._node, self._node.chain.history
        certificate = node.certificate
        if ending := node.handovers(epoch, 1):
            certificate = ending[0].certificate
        if not certificate.signatures:
            if proof := node.proof:
                return msgspec.msgpack.encode(Feed([], proof, b""))
            raise Unavailable("the node has no certificate yet")
        if after + 1 < history.first_height:
            raise NotFound(f"the node has transactions only from block {history.first_height} on")
        head, blocks, size = certificate.header, [], 0
        for height in range(after + 1, min(after + BLOCKS_MAX, head.height) + 1):
            blocks.append(FedBlock(history.record(height), history.header_proof(height, head)))
            if (size := size + len(blocks[-1].record)) > PAGE_BYTES:
                break
        feed = Feed(blocks, certificate, node.cursor_of(certificate))
        return msgspec.msgpack.encode(feed)
