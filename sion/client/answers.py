"""From a node's JSON back to the ledger's own types."""

from collections.abc import Mapping

from sion import api
from sion.ledger.catalog import decode_events
from sion.ledger.events import Event
from sion.ledger.headers import BadProof
from sion.ledger.money import parse_usd
from sion.ledger.outcomes import Outcome, Result
from sion.ledger.transactions import ChainDomains, Transaction
from sion.ledger.view import View


def view_of(objects: Mapping[str, bytes]) -> View:
    """A view that knows only these objects, so a node cannot hide one by leaving it out."""

    def get(key: bytes) -> bytes:
        if key.hex() not in objects:
            raise BadProof(f"the node's answer leaves out the object {key.hex()}")
        return objects[key.hex()]

    return View(get)


def result_of(answer: api.TransactionView, digest: bytes, domains: ChainDomains) -> Result:
    if domains.transaction.digest(answer.body) != digest:
        raise BadProof("the node answered with another transaction than the one asked for")
    try:
        transaction = Transaction.decode(answer.body)
    except ValueError as error:
        raise BadProof(f"cannot read the transaction ({error}); it may need a newer sion") from None
    seen = answer.outcome
    fee = parse_usd(seen.fee_usd)
    if not (0 <= seen.code < 1 << 16 and fee < 1 << 32):
        raise BadProof("the node answered with an impossible outcome")
    outcome = Outcome(digest, seen.code, fee, seen.height, seen.index, seen.pulse, seen.detail)
    return Result(transaction, outcome)


def event_of(answer: api.EventView) -> Event:
    try:
        (event,) = decode_events(answer.encoded)
    except ValueError:
        raise BadProof(f"cannot read a {answer.kind!r} event; it may need a newer sion") from None
    return event
