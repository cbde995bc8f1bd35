"""Puts a node's API on a socket."""

import asyncio
import errno
import os
import socket
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import cast

from aiohttp import web
from aiohttp.typedefs import Handler

from sion import api
from sion.api.routing import json_response
from sion.crypto.verifier import BatchVerifier
from sion.errors import SionError
from sion.listening import runner_of
from sion.node.base import Node
from sion.node.bookkeeper import keeping_books
from sion.node.connections import accepting, metered
from sion.node.feed import FeedApi
from sion.node.handlers import NodeApi
from sion.node.trust_reader import NodeReader
from sion.trust.routes import Names, TrustApi

SHUTDOWN_SECONDS = 5


def listen(host: str, port: int, option: str = "--api") -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        taken = error.errno == errno.EADDRINUSE
        cause = "the port is already in use" if taken else error.strerror
        raise SionError(
            f"cannot listen on {host}:{port}: {cause}; choose another address with {option}"
        ) from None


def url_of(listener: socket.socket, host: str, *, tls: bool = False) -> str:
    address = f"[{host}]" if ":" in host else host
    return f"{'https' if tls else 'http'}://{address}:{listener.getsockname()[1]}"


def node_verifier(backend: str, cross_check: bool) -> BatchVerifier:
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    return BatchVerifier(cores, backend=backend, cross_check=cross_check)


@asynccontextmanager
async def answering(
    application: web.Application, listener: socket.socket, tls: ssl.SSLContext | None = None
) -> AsyncIterator[None]:
    """The socket stays open afterwards, so callers can wait there for another application."""
    ended = False

    @web.middleware
    async def while_serving(request: web.Request, handler: Handler) -> web.StreamResponse:
        """A connection that was still being set up outlives the shutdown, and would stay here."""
        if not ended:
            return await metered(request, handler)
        response = json_response(api.Problem("the node is stopping", untaken=True), 503)
        response.force_close()
        return response

    application.middlewares.insert(0, while_serving)
    # A compressed body would hold a thousand times the memory that its connection is charged.
    runner = runner_of(application, SHUTDOWN_SECONDS, decompress=False)
    await runner.setup()
    try:
        async with accepting(listener, cast(web.Server, runner.server), tls):
            yield
    finally:
        ended = True
        await runner.cleanup()


@asynccontextmanager
async def node_api(
    node: Node, folder: Path, url: str, verifier_name: str, names: Names | None = None
) -> AsyncIterator[tuple[web.Application, FeedApi]]:
    """Every route, and those of them from which other nodes take blocks and snapshots."""
    async with keeping_books(node, folder / "trust") as bookkeeper:
        handlers, feed = NodeApi(node, url, verifier_name), FeedApi(node, folder)
        application = handlers.application()
        feed.mount(application)
        application.on_shutdown.append(feed.end_waits)
        TrustApi(NodeReader(node, bookkeeper), names).mount(application)
        _tell_of_blocks(node, handlers.on_certified, feed.on_certified, bookkeeper.on_certified)
        yield application, feed


def _tell_of_blocks(node: Node, *listeners: Callable[[], None]) -> None:
    """Calls the listeners on the running loop after each block."""
    loop = asyncio.get_running_loop()

    def tell() -> None:
        for listener in listeners:
            listener()

    def on_certified() -> None:
        loop.call_soon_threadsafe(tell)

    node.on_certified = on_certified
