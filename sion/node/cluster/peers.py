"""What validators tell each other: their votes, and how they are doing.

Each asks each other one, over TLS in which both show the certificate that the chain lists. The one
who asks sets the pace, so no validator can flood another.
"""

import asyncio
import os
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated

import aiohttp
import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from sion import api
from sion.api import parameters as p
from sion.cancelling import first_of
from sion.ledger.validators import ADDRESS_BYTES_MAX, Validator
from sion.node.clock import Clock
from sion.node.cluster.copy import Copy
from sion.node.cluster.identity import Identity
from sion.node.cluster.sources import Source, SourceError
from sion.node.cluster.votes import Tally, Vote
from sion.node.logs import note, warn

REPORT_PATH = "/peer/report"
VOTES_TOLD = 8
"""Of its own, and as many of the others', so that theirs cannot push its own out."""
HEARTBEAT_SECONDS = 1.0
SILENCE_SECONDS = 3.5
"""A validator that takes longer to answer counts as unreachable."""

_REPORT_BYTES_MAX = 1 << 20
_HEIGHT_NEWS_SECONDS = 0.1
_RETRY_SECONDS = 0.1

_ASKER = p.number("position", "The caller's place among the validators.")
_RUN = p.number("run", "That of the last report.")
_TOLD = p.number("told", "That of the last report.")
_HEIGHT = p.number("height", "That of the last report.")

_Count = Annotated[int, Meta(ge=0, lt=1 << 62)]


class Report(Struct):
    run: _Count
    """Drawn anew whenever `told` starts from zero."""
    told: _Count
    epoch: _Count
    height: _Count
    proven: _Count
    """The height of a later certificate that it has without the block, or 0."""
    time_ms: _Count
    url: Annotated[str, Meta(max_length=ADDRESS_BYTES_MAX)]
    pid: _Count | None
    votes: Annotated[list[Vote], Meta(max_length=2 * VOTES_TOLD + 1)]
    """Its own, those that it disagrees with, and at first the newest of the caller's."""


@dataclass
class Peer:
    validator: Validator
    source: Source
    report: Report | None = None
    reachable: bool = False
    clock_ahead_ms: int = 0
    """How far this machine's clock is ahead of the peer's."""
    fault: str = ""
    first_height: int | None = None
    """What it had when it was first heard in this epoch."""

    @property
    def height(self) -> int:
        return self.report.height if self.report else 0


class Peers:
    def __init__(
        self,
        copy: Copy,
        identity: Identity,
        tally: Tally,
        session: aiohttp.ClientSession,
        addresses: Mapping[str, str],
        clock: Clock,
        url: str,
        on_vote: Callable[[Vote], None],
    ) -> None:
        self._copy, self._tally, self._clock, self._on_vote = copy, tally, clock, on_vote
        self._validators, self._url = copy.validators, url
        self._pid = os.getpid() if copy.chain.genesis.faucet else None
        self._run = int.from_bytes(os.urandom(7)) + 1
        self._told = 0
        self._own: deque[tuple[int, Vote]] = deque(maxlen=VOTES_TOLD)
        self._strays: deque[tuple[int, Vote]] = deque(maxlen=VOTES_TOLD)
        self._closing = False
        self.others: dict[int, Peer] = {}
        for position, member in enumerate(self._validators.members):
            if member.keys == identity.keys.public.encoded:
                self.position = position
                continue
            given = (at for start, at in addresses.items() if member.id.hex().startswith(start))
            tls = identity.tls([member], server=False)
            source = Source(session, f"https://{next(given, member.peer)}", tls)
            self.others[position] = Peer(member, source)

    # Asking

    async def run(self) -> None:
        await first_of(asyncio.Event().wait(), *map(self._listen_to, self.others.values()))

    @property
    def present(self) -> dict[int, Peer]:
        """Those that answer, and are in this epoch."""
        return {
            position: peer
            for position, peer in self.others.items()
            if peer.reachable and peer.report and peer.report.epoch == self._validators.epoch
        }

    @property
    def has_quorum(self) -> bool:
        return self._validators.stake_of([self.position, *self.present]) >= self._validators.quorum

    @property
    def clock_error_ms(self) -> int:
        """Against the middle clock by stake, which lies among the honest ones."""
        ahead = {at: peer.clock_ahead_ms for at, peer in self.present.items()} | {self.position: 0}
        half = self._validators.stake_of(ahead) // 2 + 1
        return (self._validators.reached_by(half, ahead) or 0) if self.has_quorum else 0

    @property
    def height_of_quorum(self) -> int:
        heights = {at: peer.height for at, peer in self.others.items()}
        heights[self.position] = self._copy.final.height
        return self._validators.reached_by(self._validators.quorum, heights) or 0

    def roster(self) -> list[api.ValidatorView]:
        views = []
        for position, member in enumerate(self._validators.members):
            view = api.ValidatorView(member.id.hex(), member.stake, member.url)
            peer = self.others.get(position)
            if report := peer.report if peer else self._report([]):
                view.url, view.height, view.pid = report.url, report.height, report.pid
            view.reachable = peer is None or peer.reachable
            views.append(view)
        return views

    async def _listen_to(self, peer: Peer) -> None:
        while True:
            last, started = peer.report, time.monotonic()
            query = {"position": self.position}
            if last and peer.reachable:
                query |= {"run": last.run, "told": last.told, "height": last.height}
            try:
                report = await peer.source.get(
                    REPORT_PATH, Report, query, seconds=SILENCE_SECONDS, bytes_max=_REPORT_BYTES_MAX
                )
            except SourceError as error:
                self._lose(peer, str(error))
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            news = [vote for vote in report.votes if self._tally.add(vote)]
            for vote in news:
                self._on_vote(vote)
            at_once = peer.reachable and time.monotonic() - started < _HEIGHT_NEWS_SECONDS / 2
            self._hear(peer, report)
            if at_once and not news:
                await asyncio.sleep(_RETRY_SECONDS)

    def _hear(self, peer: Peer, report: Report) -> None:
        if not peer.reachable:
            name = peer.validator.id.hex()
            note("peer.reached", f"validator {name[:8]} answers", validator=name)
        peer.report, peer.reachable, peer.fault = report, True, ""
        if peer.first_height is None and report.epoch == self._validators.epoch:
            peer.first_height = report.height
        peer.clock_ahead_ms = self._clock.now_ms() - report.time_ms
        report.votes = []
        self._copy.changes.tell()

    def _lose(self, peer: Peer, fault: str) -> None:
        if not peer.fault:
            name = peer.validator.id.hex()
            warn("peer.lost", f"validator {name[:8]} does not answer: {fault}", validator=name)
        peer.reachable, peer.fault = False, fault
        self._copy.changes.tell()

    # Answering

    def mount(self, application: web.Application) -> None:
        application.router.add_get(REPORT_PATH, self._answer)
        application.on_shutdown.append(self._end_waits)

    def tell(self, vote: Vote) -> None:
        if vote not in self._told_after(0):
            self._told += 1
            (self._own if vote.signer == self.position else self._strays).append((self._told, vote))
            self._copy.changes.tell()

    async def _answer(self, request: web.Request) -> web.Response:
        if _RUN.optional(request) == self._run:
            told = _TOLD.optional(request) or 0
            await self._news_after(told, _HEIGHT.optional(request))
            votes = self._told_after(told)
        else:
            own = self._tally.newest_of(_ASKER.optional(request) or 0)
            votes = self._told_after(0) + ([own] if own else [])
        body = msgspec.msgpack.encode(self._report(votes))
        return web.Response(body=body, content_type=api.MSGPACK)

    def _told_after(self, told: int) -> list[Vote]:
        return [vote for number, vote in (*self._own, *self._strays) if number > told]

    async def _news_after(self, told: int, height: int | None) -> None:
        """A vote goes out at once. A new height waits a moment for one to go with."""
        until = self._copy.changes.until

        def has_vote() -> bool:
            return self._told > told or self._closing

        if await until(lambda: has_vote() or self._copy.final.height != height, HEARTBEAT_SECONDS):
            await until(has_vote, _HEIGHT_NEWS_SECONDS)

    def _report(self, votes: list[Vote]) -> Report:
        proof = self._copy.seal.proof
        heights = self._copy.final.height, proof.header.height if proof else 0
        place = self._run, self._told, self._validators.epoch, *heights
        return Report(*place, self._clock.now_ms(), self._url, self._pid, votes)

    async def _end_waits(self, _: web.Application) -> None:
        self._closing = True
        self._copy.changes.tell()
