"""The trust routes' answers through a node, for serving those routes somewhere else."""

from typing import TypeVar

from sion import api
from sion.client.connection import Connection, NodeError, Query
from sion.ledger.genesis import Genesis
from sion.trust.answers import AgentRecord, ListingAnswer, OffersPage, ReleasesPage
from sion.trust.reader import Unanswered

T = TypeVar("T")


class ClientReader:
    """Proofs are passed on whole, for whoever asked to check."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def genesis(self) -> Genesis:
        try:
            return await self._connection.genesis()
        except NodeError as error:
            raise _unanswered(error) from error

    async def record(self, account: bytes, from_pulse: int | None) -> AgentRecord:
        path = f"/v1/trust/agents/{account.hex()}"
        return await self._get(path, AgentRecord, {"from_pulse": from_pulse})

    async def receipt(self, digest: bytes, since: int | None) -> api.ReceiptAnswer:
        path = f"/v1/receipts/{digest.hex()}"
        return await self._get(path, api.ReceiptAnswer, {"since": since})

    async def listing(
        self, owner: bytes, name: str, since: int | None, current: bool
    ) -> ListingAnswer:
        path = f"/v1/trust/listings/{owner.hex()}/{name}"
        return await self._get(path, ListingAnswer, {"since": since, "current": int(current)})

    async def offers(self, words: str, start: int, limit: int, listings_only: bool) -> OffersPage:
        return await self._get(
            "/v1/trust/offers",
            OffersPage,
            {"q": words, "from": start, "limit": limit, "listings": int(listings_only)},
        )

    async def releases(self, words: str, start: int, limit: int) -> ReleasesPage:
        options: dict[str, str | int | None] = {"q": words, "from": start, "limit": limit}
        return await self._get("/v1/trust/releases", ReleasesPage, options)

    async def _get(self, path: str, kind: type[T], options: dict[str, str | int | None]) -> T:
        query: Query = {name: value for name, value in options.items() if value is not None}
        connection = self._connection
        read = connection.read_proof if "since" in options else connection.read
        try:
            return await connection.ask(lambda node: read(node, path, kind, query))
        except NodeError as error:
            raise _unanswered(error) from error


def _unanswered(error: NodeError) -> Unanswered:
    if error.status in (400, 404, 429, 503):
        return Unanswered(error.reason, error.status)
    # The node's address and folders are no business of whoever asks.
    return Unanswered("the node behind these routes did not answer; ask again later", 502)
