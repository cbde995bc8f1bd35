"""Runs a validator or a follower: its chain, its API, and its duty in each epoch."""

import asyncio
import socket
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, closing

import aiohttp
from aiohttp import web

from sion import api
from sion.api.routing import json_response
from sion.cancelling import first_of, to_the_end
from sion.errors import SionError
from sion.ledger.chain import Chain
from sion.ledger.headers import BadProof, Header
from sion.node.cluster.catching_up import SHUN_SECONDS, CatchUp, NeedsSnapshot, Reopen, Standings
from sion.node.cluster.etcd import EtcdLog
from sion.node.cluster.folder import NodeFolder
from sion.node.cluster.following import Following, public_offers
from sion.node.cluster.identity import Identity, identities
from sion.node.cluster.joining import finish_swap, join
from sion.node.cluster.log import OrderedLog
from sion.node.cluster.replica import Duty, Replica
from sion.node.cluster.seals import Seals
from sion.node.cluster.settings import Settings
from sion.node.cluster.sources import SourceError
from sion.node.cluster.validating import Validating
from sion.node.feed import FeedApi
from sion.node.logs import ignore_abandoned_handshakes, note, warn
from sion.node.problems import answer_errors
from sion.node.serving import answering, listen, node_api, node_verifier, url_of
from sion.node.signatures import SignatureWindow
from sion.store.files import InUse, StoreError, locked

_RETRY_SECONDS = 1


class Service:
    replica: Replica
    url: str

    def __init__(
        self, folder: NodeFolder, settings: Settings, log: OrderedLog | None = None
    ) -> None:
        """`log` stands in for the etcd of the settings."""
        self._folder, self._settings, self._log = folder, settings, log
        self._genesis = folder.genesis()
        self._standings = Standings()

    async def run(self, stop: asyncio.Event, on_listening: Callable[[str], None]) -> None:
        """Returns once stopped. Raises the error that stops the node first, if one does."""
        settings = self._settings
        ignore_abandoned_handshakes()
        async with AsyncExitStack() as stack:
            try:
                stack.enter_context(locked(self._folder.lock, wait=False))
            except InUse as error:
                raise InUse(f"{error}; stop that node, or use another --data-dir") from None
            if settings.etcd and self._log is None:
                self._log = EtcdLog(settings.etcd)
                stack.push_async_callback(self._log.close)
            verifier = node_verifier(settings.verifier, settings.cross_check)
            self._verifier = stack.enter_context(verifier)
            connector = aiohttp.TCPConnector(limit=0)
            self._session = await stack.enter_async_context(
                aiohttp.ClientSession(connector=connector)
            )
            listener = stack.enter_context(listen(*settings.api))
            self.url = url_of(listener, settings.api[0], tls=bool(settings.api_tls))
            announce: Callable[[str], None] | None = on_listening
            while not stop.is_set():
                try:
                    await self._serve(listener, stop, announce)
                except Reopen as error:
                    warn("reopening", str(error))
                except NeedsSnapshot as need:
                    await first_of(self._join(listener, need, self.replica.copy.final), stop.wait())
                announce = None
            note("stopped", "stopped", height=self.replica.copy.final.height)

    async def _serve(
        self, listener: socket.socket, stop: asyncio.Event, announce: Callable[[str], None] | None
    ) -> None:
        settings = self._settings
        verifier_name = "native and liboqs" if settings.cross_check else settings.verifier
        async with self._opened() as replica:
            self.replica = replica
            routes = node_api(replica, self._folder.chain, self.url, verifier_name)
            async with routes as (application, feed):
                # Stopping the API first lets the duty finish the requests that are under way.
                async def answer() -> None:
                    await replica.copy.changes.until(lambda: replica.duty)  # it has its port then
                    async with answering(application, listener, settings.api_tls):
                        if announce:
                            announce(self.url)
                        await stop.wait()

                await first_of(self._do_duties(replica, feed), replica.watch(), answer())

    @asynccontextmanager
    async def _opened(self) -> AsyncIterator[Replica]:
        folder, opened = self._folder, ExitStack()

        def open_chain() -> tuple[Chain, SignatureWindow]:
            try:
                finish_swap(folder)
                seal = Seals(folder.chain).latest()
                height = seal.certificate.header.height if seal else 0
                chain = Chain(folder.chain, self._genesis, self._settings.chain_limits, height)
                opened.enter_context(chain)
                return chain, SignatureWindow(folder.chain / "signatures", height)
            except OSError as error:
                raise StoreError(
                    f"cannot keep a chain in {folder.chain}: {error.strerror}"
                ) from error

        try:
            chain, signatures = await to_the_end(asyncio.to_thread(open_chain))
            replica = Replica(folder, chain, self._verifier, signatures, self._settings.clock)
            yield opened.enter_context(closing(replica))
        finally:
            await to_the_end(asyncio.to_thread(opened.close))

    async def _do_duties(self, replica: Replica, feed: FeedApi) -> None:
        copy = replica.copy
        while True:
            epoch, height = copy.validators.epoch, copy.final.height

            def is_over(epoch: int = epoch) -> bool:
                return copy.validators.epoch > epoch

            async with self._duty(replica, feed) as duty:
                message = f"a {duty.role} in epoch {epoch}, from height {height}"
                note("epoch", message, role=duty.role, epoch=epoch, height=height)
                replica.take_up(duty)
                try:
                    await first_of(duty.run(), copy.changes.until(is_over))
                finally:
                    replica.take_up(None)

    @asynccontextmanager
    async def _duty(self, replica: Replica, feed: FeedApi) -> AsyncIterator[Duty]:
        copy, settings = replica.copy, self._settings
        identity = self._listed_identity(replica)
        if identity is None or self._log is None:
            catch_up = CatchUp(copy, self._standings, settings.snapshot_after)
            own = copy.validators.position_of(identity.keys.public) if identity else None
            offers = public_offers(copy.validators, own, self._session, settings.follow)
            yield Following(copy, catch_up, offers)
            return
        members = copy.validators.members
        listed = next(each for each in members if each.keys == identity.keys.public.encoded)
        url = settings.url or listed.url or self.url
        duty = Validating(
            replica, identity, self._log, self._session, self._standings, settings, url
        )
        application = web.Application(middlewares=[answer_errors(replica)])
        duty.peers.mount(application)
        feed.mount(application)
        with listen(*(settings.listen or _address(listed.peer)), "--listen") as listener:
            async with answering(application, listener, identity.tls(members, server=True)):
                yield duty

    def _listed_identity(self, replica: Replica) -> Identity | None:
        """Read again in each epoch, since keys may have been made for it while the node ran."""
        validators = replica.copy.validators
        known = identities(self._folder)
        return next((x for x in known if validators.position_of(x.keys.public) is not None), None)

    async def _join(self, listener: socket.socket, need: NeedsSnapshot, above: Header) -> None:
        async def refuse(request: web.Request) -> web.Response:
            if request.path == "/v1/health":
                return json_response(api.Health(above.height))
            problem = api.Problem("the node is joining from a snapshot", untaken=True)
            return json_response(problem, 503)

        application = web.Application()
        application.router.add_route("*", "/{path:.*}", refuse)
        async with answering(application, listener, self._settings.api_tls):
            for source in need.sources:
                url = source.url
                # Also if it succeeds, or a source could hand out one old snapshot after another.
                self._standings.of(source).no_snapshot_until = time.monotonic() + SHUN_SECONDS
                note("snapshot.started", f"taking a snapshot from {url}", source=url)
                try:
                    header = await join(source, self._genesis, self._folder, self._verifier, above)
                except (SourceError, BadProof) as error:
                    warn("snapshot.failed", f"no snapshot from {url}: {error}", source=url)
                    continue
                note("snapshot.joined", f"joined at height {header.height}", height=header.height)
                return
            await asyncio.sleep(_RETRY_SECONDS)


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (port.isascii() and port.isdecimal() and int(port) < 1 << 16):
        raise SionError(f"the chain lists {text!r} for this validator, so give --listen HOST:PORT")
    return host.strip("[]"), int(port)
