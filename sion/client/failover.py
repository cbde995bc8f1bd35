"""One request's way round the nodes, until one of them answers it."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Generic, TypeVar

from sion import api
from sion.client.endpoint import Endpoint
from sion.client.errors import Miss, NodeError, NodeUnreachable
from sion.client.nodes import Nodes
from sion.errors import SionError
from sion.ledger.headers import BadProof

SILENCE_SECONDS = 3.0
"""A node that has answered nothing for this long may be paused, so the next is asked as well."""
SLOW_SECONDS = 12.0
"""One that answers other requests is only busy, and asking the next would add to the load."""
HEAD_START_SECONDS = 0.25
PAUSE_SECONDS_MAX = 2.0
READ_RETRY_SECONDS = 2.0

T = TypeVar("T")
Ask = Callable[[Endpoint], Awaitable[T]]


class Tour(ABC, Generic[T]):
    """Asks each node in turn, and again while a miss gives hope. A slow attempt stays open."""

    def __init__(self, nodes: Nodes, patience_seconds: float) -> None:
        self._nodes, self._patience_seconds = nodes, patience_seconds
        self._clock = asyncio.get_running_loop().time
        self._started = self._clock()
        self._first = nodes.current
        self._attempts: dict[Endpoint, asyncio.Task[None]] = {}
        self._probing: set[Endpoint] = set()
        self._misses: dict[Endpoint, Miss] = {}
        self._answers: list[T] = []
        self._pause_seconds = 0.05
        self._hope_seconds = 0.0

    @abstractmethod
    async def _ask(self, node: Endpoint) -> T:
        """Raises a `Miss` to go on, and any other error to end the tour with it."""

    @abstractmethod
    def _hope_after(self, miss: Miss) -> float:
        """For how many seconds from the start it is worth asking again."""

    async def run(self) -> T:
        try:
            while not self._answers:
                await self._round()
            return self._answers[0]
        finally:
            for attempt in self._attempts.values():
                attempt.cancel()
            if self._attempts:
                await asyncio.gather(*self._attempts.values(), return_exceptions=True)

    async def _round(self) -> None:
        for node in self._nodes.in_turn():
            if not (self._answers or node in self._attempts):
                await self._try(node)
        while not (self._answers or self._has_time()):
            if not self._is_worth_waiting():
                raise self._failure()
            await self._wait(None)
        if not self._answers:
            await self._wait(self._pause_seconds)
            self._pause_seconds = min(2 * self._pause_seconds, PAUSE_SECONDS_MAX)

    async def _try(self, node: Endpoint) -> None:
        """Until it has ended, or it is time to ask the next as well."""
        if not self._nodes.several:
            await self._attempt(node)
            return
        self._attempts[node] = asyncio.create_task(self._attempt(node))
        slow_at, seconds = self._clock() + SLOW_SECONDS, HEAD_START_SECONDS
        while seconds > 0 and node in self._attempts and not self._answers:
            await self._wait(seconds)
            seconds = min(slow_at - self._clock(), SILENCE_SECONDS - node.quiet_seconds)

    async def _attempt(self, node: Endpoint) -> None:
        try:
            await self._probe(node)
            self._answers.append(await self._ask(node))
        except Miss as miss:
            self._misses[node] = miss
            self._hope_seconds = max(self._hope_seconds, self._hope_after(miss))
            pause = max(self._pause_seconds, miss.pause_seconds)
            self._pause_seconds = min(pause, PAUSE_SECONDS_MAX)
        else:
            self._stay_with(node)

    async def _probe(self, node: Endpoint) -> None:
        """This also shows that it is awake, so a paused node gets nothing to leave in doubt."""
        if node is self._nodes.current and node.checked and not node.is_silent_for(SILENCE_SECONDS):
            return
        self._probing.add(node)
        try:
            await self._nodes.check(node)
        except Miss as miss:
            miss.untaken = True
            raise
        finally:
            self._probing.discard(node)

    def _stay_with(self, node: Endpoint) -> None:
        if node is not self._first:  # or a late answer would undo another request's move
            self._nodes.current = node

    async def _wait(self, seconds: float | None) -> None:
        """Or until an attempt ends."""
        if not self._attempts:
            await asyncio.sleep(seconds or 0)
            return
        await asyncio.wait(
            self._attempts.values(), timeout=seconds, return_when=asyncio.FIRST_COMPLETED
        )
        for node in [node for node, attempt in self._attempts.items() if attempt.done()]:
            self._attempts.pop(node).result()

    def _retry_seconds(self) -> float:
        return self._hope_seconds

    def _has_time(self) -> bool:
        seconds = min(self._retry_seconds(), self._patience_seconds)
        return self._clock() + self._pause_seconds <= self._started + seconds

    def _is_worth_waiting(self) -> bool:
        """Once a node has said why not, one that does not even show its genesis is given up."""
        explained = any(miss.status for miss in self._misses.values())
        return bool(self._attempts.keys() - (self._probing if explained else set()))

    def _failure(self) -> SionError:
        """Of the kind that tells most, with what became of each node."""
        error = min(self._misses.values(), key=_rank).error
        causes: dict[str, list[str]] = {}
        for node in self._nodes.all:
            cause = "it does not answer" if node in self._attempts else str(self._misses[node])
            causes.setdefault(cause, []).append(node.url)
        if not self._nodes.several or list(causes) == [str(error)]:
            return error
        listed = "; ".join(f"{', '.join(urls)} ({cause})" for cause, urls in causes.items())
        if isinstance(error, NodeError):
            return type(error)(f"no node can serve this: {listed}", error.status, error.reason)
        return type(error)(f"no node can serve this: {listed}")


class Reading(Tour[T]):
    """After a BadProof from `ask` the next node is asked, and with `proving` after a refusal."""

    def __init__(self, nodes: Nodes, patience_seconds: float, ask: Ask[T], proving: bool) -> None:
        super().__init__(nodes, patience_seconds)
        self._read, self._proving = ask, proving

    async def run(self) -> T:
        try:
            return await super().run()
        except SionError:
            await self._drop_false_heights()
            raise

    async def _ask(self, node: Endpoint) -> T:
        try:
            return await self._read(node)
        except BadProof as error:
            node.height = 0  # a liar's word must not keep the others from answering
            raise Miss(error) from None
        except Miss as miss:
            if self._proving or not miss.is_refusal:
                raise
            self._stay_with(node)
            raise miss.error from None

    def _hope_after(self, miss: Miss) -> float:
        return {429: self._patience_seconds, 503: READ_RETRY_SECONDS}.get(miss.status, 0)

    def _is_worth_waiting(self) -> bool:
        refused = any(miss.is_refusal for miss in self._misses.values())
        return not refused and super()._is_worth_waiting()

    async def _drop_false_heights(self) -> None:
        """A height that no node serves, and that every ready one lacks, would stop all reads."""
        waiting = [
            node
            for node, miss in self._misses.items()
            if miss.status == 503 and node.height < self._nodes.height
        ]
        heights = await asyncio.gather(*map(height_if_ready, waiting))
        if ready := [height for height in heights if height is not None]:
            for node in self._nodes.all:
                node.height = min(node.height, max(0, *ready))


async def height_if_ready(node: Endpoint) -> int | None:
    with suppress(Miss, TimeoutError):
        async with asyncio.timeout(SILENCE_SECONDS):
            return (await node.get("/v1/ready", api.Health)).height
    return None


def _rank(miss: Miss) -> tuple[bool, ...]:
    """An absence, a bad proof, a node's own reason, an outage, and last what is no such node."""
    error = miss.error
    outage = isinstance(error, NodeUnreachable)
    absent = miss.status == 404
    return not absent, isinstance(error, NodeError), not miss.status, outage == bool(miss.status)
