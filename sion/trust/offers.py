"""What is on offer, as an agent's card or as a listing, and the order in which it is ranked."""

from typing import Self

from msgspec import Struct

from sion.errors import SionError
from sion.ledger.fields import check_text
from sion.trust.listings import Listing

OFFERS_PAGE_MAX = 500
QUERY_BYTES_MAX = 2048


class Offer(Struct, frozen=True):
    agent: bytes
    account: bytes
    """Whose record it is weighed by: the agent's own, or a listing's owner's."""
    text: str
    listing: Listing | None = None

    @classmethod
    def of(cls, listing: Listing) -> Self:
        return cls(listing.terms.agent, listing.terms.payee, listing.description, listing)

    @property
    def tie_break(self) -> tuple[bytes, bytes, str]:
        """Equal scores are ranked by this, which also tells offers apart."""
        return self.agent, self.account, self.listing.name if self.listing else ""


def check_query(words: str) -> str:
    if not words.strip():
        raise SionError("say in a few words what the agent is to do")
    check_text("query", words, QUERY_BYTES_MAX)
    return words
