"""Requests that change the chain. Only the same bytes are ever sent again, and they run once."""

import asyncio
from collections.abc import Sequence
from itertools import chain
from typing import TypeVar

import msgspec

from sion import api
from sion.client.endpoint import JSON, Endpoint
from sion.client.errors import Miss, NodeError, OutcomeUnknown
from sion.client.failover import Tour
from sion.client.nodes import Nodes
from sion.errors import SionError
from sion.ledger.governance import SignedDecision
from sion.ledger.outcomes import Outcome
from sion.ledger.refusals import Refusal
from sion.ledger.transactions import frame

UNTAKEN_RETRY_SECONDS = 5.0

T = TypeVar("T")
Outcomes = list[list[Outcome]]

_FRAMES = {"Content-Type": api.FRAMES, "Accept": api.MSGPACK}
_FOR_GOOD = (
    *(Refusal.MALFORMED, Refusal.TOO_LARGE, Refusal.BAD_SIGNATURE),
    *(Refusal.EXPIRED, Refusal.FEE_TOO_LOW),
)
"""Rejections that every later copy of the same bytes meets too."""


class _Sending(Tour[T]):
    def __init__(self, nodes: Nodes, patience_seconds: float) -> None:
        super().__init__(nodes, patience_seconds)
        self._lost = False
        """Whether a copy went out whose fate will never be told."""
        self._unanswered: set[Endpoint] = set()
        self._all_answered = asyncio.Event()

    @property
    def _in_doubt(self) -> bool:
        return self._lost or bool(self._unanswered)

    async def _post(self, node: Endpoint, path: str, body: bytes, headers: dict[str, str]) -> bytes:
        self._unanswered.add(node)
        self._all_answered.clear()
        try:
            return await node.post(path, body, headers)
        except Miss as miss:
            self._lost |= not miss.untaken
            raise
        finally:
            self._unanswered.discard(node)
            if not self._unanswered:
                self._all_answered.set()

    def _unreadable(self, node: Endpoint) -> Miss:
        self._lost = True
        return node.no_node()

    def _hope_after(self, miss: Miss) -> float:
        return {429: self._patience_seconds, 503: UNTAKEN_RETRY_SECONDS}.get(miss.status, 0)

    def _retry_seconds(self) -> float:
        return self._patience_seconds if self._in_doubt else super()._retry_seconds()

    def _failure(self) -> SionError:
        error = super()._failure()
        if self._in_doubt:
            return OutcomeUnknown(str(error))
        if isinstance(error, NodeError) and error.status == 503:
            message = f"{error}; nothing was taken, so it is safe to try again"
            return type(error)(message, error.status, error.reason)
        return error


class Submitting(_Sending[Outcomes]):
    """A rejection leaves no trace, so it says nothing of a copy that another node still holds."""

    def __init__(self, nodes: Nodes, patience_seconds: float, envelopes: Sequence[bytes]) -> None:
        super().__init__(nodes, patience_seconds)
        self._body, self._count = frame(envelopes), len(envelopes)
        self._outcomes: Outcomes | None = None

    async def _ask(self, node: Endpoint) -> Outcomes:
        if self._outcomes is None:
            outcomes = await self._submit(node)
            self._outcomes = _merged(self._outcomes, outcomes) if self._outcomes else outcomes
        if self._unanswered and _passing_rejection(self._outcomes):
            await self._all_answered.wait()
        if self._lost and (rejected := _passing_rejection(self._outcomes)):
            raise OutcomeUnknown(
                f"one copy was rejected ({rejected.reason}), but another got no answer"
            )
        return self._outcomes

    async def _submit(self, node: Endpoint) -> Outcomes:
        content = await self._post(node, "/v1/transactions", self._body, _FRAMES)
        try:
            outcomes = msgspec.msgpack.decode(content, type=Outcomes)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise self._unreadable(node) from None
        if len(outcomes) != self._count or not all(outcomes):
            raise self._unreadable(node)
        node.told_of(max([each.height for members in outcomes for each in members], default=0))
        return outcomes


class Deciding(_Sending[api.NodeStatus]):
    """A node answers a decision that has taken effect as it did the first time."""

    def __init__(self, nodes: Nodes, patience_seconds: float, signed: SignedDecision) -> None:
        super().__init__(nodes, patience_seconds)
        self._body = msgspec.json.encode(api.DecisionRequest(msgspec.msgpack.encode(signed)))

    async def _ask(self, node: Endpoint) -> api.NodeStatus:
        content = await self._post(node, "/v1/decisions", self._body, JSON)
        try:
            status = node.decode(content, api.NodeStatus)
        except Miss:
            raise self._unreadable(node) from None
        node.told_of(status.height)
        return status


def _passing_rejection(outcomes: Outcomes) -> Outcome | None:
    rejected = (each for each in chain(*outcomes) if each.status == "rejected")
    return next((each for each in rejected if each.code not in _FOR_GOOD), None)


def _merged(first: Outcomes, second: Outcomes) -> Outcomes:
    """What ran for either copy has run, in whatever order their answers came."""
    ran = {each.digest: each for each in chain(*first) if each.status != "rejected"}
    return [[ran.get(each.digest, each) for each in members] for members in second]
