"""Where the trust routes get their answers: from a node's own stores, or through a client."""

from typing import Protocol

from sion import api
from sion.errors import SionError
from sion.ledger.genesis import Genesis
from sion.trust.answers import AgentRecord, ListingAnswer, OffersPage, ReleasesPage


class Unanswered(SionError):
    """With the HTTP status that says why."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Reader(Protocol):
    """An agent's id stands for its account. `since` and `current` are as in the node's API."""

    async def genesis(self) -> Genesis: ...

    async def record(self, account: bytes, from_pulse: int | None) -> AgentRecord: ...

    async def receipt(self, digest: bytes, since: int | None) -> api.ReceiptAnswer: ...

    async def listing(
        self, owner: bytes, name: str, since: int | None, current: bool
    ) -> ListingAnswer: ...

    async def offers(
        self, words: str, start: int, limit: int, listings_only: bool
    ) -> OffersPage: ...

    async def releases(self, words: str, start: int, limit: int) -> ReleasesPage: ...
