"""Requests to whichever of a client's nodes answers them."""

from collections.abc import Awaitable, Sequence
from typing import TypeVar

import msgspec

from sion import api
from sion.client.endpoint import ANSWER_BYTES_MAX, JSON, Endpoint
from sion.client.endpoint import Query as Query
from sion.client.errors import Miss
from sion.client.errors import NodeError as NodeError
from sion.client.errors import NodeUnreachable as NodeUnreachable
from sion.client.errors import OutcomeUnknown as OutcomeUnknown
from sion.client.errors import WrongChain as WrongChain
from sion.client.failover import Ask, Reading
from sion.client.nodes import Nodes
from sion.client.sending import Deciding, Outcomes, Submitting
from sion.ledger.genesis import Genesis
from sion.ledger.governance import SignedDecision

T = TypeVar("T")


async def if_found(asking: Awaitable[T]) -> T | None:
    """None where the node says that there is no such thing."""
    try:
        return await asking
    except NodeError as error:
        if error.status != 404:
            raise
        return None


class Connection:
    """No node is asked anything else before it has shown the chain's genesis."""

    def __init__(
        self, url: str | Sequence[str] | None, chain: str | None, patience_seconds: float
    ) -> None:
        self.nodes = Nodes(url, chain)
        self._patience_seconds = patience_seconds

    async def close(self) -> None:
        for node in self.nodes.all:
            await node.close()

    async def genesis(self) -> Genesis:
        while self.nodes.genesis is None:
            await self.ask(_itself)
        return self.nodes.genesis

    async def ask(self, ask: Ask[T], *, proving: bool = False) -> T:
        """What `ask` gives for the first node that serves it. It must change nothing."""
        return await Reading(self.nodes, self._patience_seconds, ask, proving).run()

    async def get(self, path: str, kind: type[T], query: Query | None = None) -> T:
        return await self.ask(lambda node: self.read(node, path, kind, query))

    async def read(self, node: Endpoint, path: str, kind: type[T], query: Query | None) -> T:
        """From a state no older than any that this client has been told of."""
        answer = await node.get(path, kind, (query or {}) | self.since(), ANSWER_BYTES_MAX)
        node.told_of(_height_in(answer))
        return answer

    async def read_proof(self, node: Endpoint, path: str, kind: type[T], query: Query) -> T:
        """The same where `since` names a header to prove, and so cannot say how new to be."""
        if node.height < (height := self.nodes.height):
            await node.get("/v1/head", api.Anchor, {"since": height})
            node.told_of(height)
        return await node.get(path, kind, query)

    def since(self) -> Query:
        """A cluster's node waits for that height. A solo one, perhaps restored, ignores it."""
        return {"since": height} if (height := self.nodes.height) else {}

    async def post_once(self, path: str, kind: type[T], message: msgspec.Struct) -> T:
        """For a request that would act again if it were sent again."""
        node = await self.ask(_itself)
        try:
            return node.decode(await node.post(path, msgspec.json.encode(message), JSON), kind)
        except Miss as miss:
            raise miss.error from None

    async def submit(self, envelopes: Sequence[bytes]) -> Outcomes:
        return await Submitting(self.nodes, self._patience_seconds, envelopes).run()

    async def decide(self, signed: SignedDecision) -> api.NodeStatus:
        return await Deciding(self.nodes, self._patience_seconds, signed).run()


async def _itself(node: Endpoint) -> Endpoint:
    return node


def _height_in(answer: object) -> int:
    if isinstance(answer, api.EventsPage):
        return answer.events[-1].height if answer.events else 0
    if isinstance(answer, api.BlockAnswer):
        return answer.header.height
    return getattr(answer, "height", 0)
