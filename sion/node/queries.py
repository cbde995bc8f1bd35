"""Answers to the API's reads. Each may block, and none shows what is not yet durable."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from sion import api
from sion._native.state import State
from sion.errors import SionError
from sion.ledger.headers import Certificate, Header
from sion.ledger.history import Entry
from sion.ledger.objects import Kind
from sion.ledger.operations import Pay
from sion.ledger.proofs import ObjectProof
from sion.ledger.view import AgentInfo, View, account_info, agent_info
from sion.node.engine import Engine

T = TypeVar("T")


class NotFound(SionError):
    pass


class Ambiguous(SionError):
    pass


@dataclass(frozen=True)
class Proving:
    """Asks for a proof, and for one that the chain contains the header at height `since`."""

    since: int | None


class Queries:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._history = engine.chain.history

    # The state

    def account(self, account: bytes, proving: Proving | None) -> api.AccountAnswer:
        info, common = self._read(lambda view, _: account_info(view, account), proving)
        return api.AccountAnswer(account=api.AccountView.of(info), **common)

    def agent(self, prefix: str, proving: Proving | None) -> api.AgentAnswer:
        def read(view: View, state: State) -> AgentInfo | None:
            return agent_info(view, _complete(state, Kind.CHARTER, prefix, "agent"))

        info, common = self._read(read, proving)
        if info is None:
            raise NotFound(f"there is no agent {prefix} on this chain")
        return api.AgentAnswer(agent=api.AgentView.of(info, common["pulse"]), **common)

    def object(self, kind: Kind, identifier: bytes, proving: Proving | None) -> api.StateAnswer:
        _, common = self._read(lambda view, _: view.get(kind.key(identifier)), proving)
        return api.StateAnswer(**common)

    def _read(
        self, reader: Callable[[View, State], T], proving: Proving | None
    ) -> tuple[T, dict[str, Any]]:
        """Runs a reader, and gathers the objects that it read, so a client can run it too."""
        objects: dict[bytes, bytes] = {}
        with self._engine.chain.reading() as (state, header):
            value = reader(View(lambda key: objects.setdefault(key, state.get(key))), state)
            proofs = {key.hex(): ObjectProof(*state.prove(key)) for key in objects if proving}
        certificate = self._engine.certificate_from(header.height)
        return value, {
            "height": header.height,
            "pulse": self._engine.pulse,
            "objects": {key.hex(): content for key, content in objects.items()},
            "proof": proving and api.StateProof(self._anchor(header, certificate, proving), proofs),
        }

    # The history

    def head(self, proving: Proving) -> api.Anchor:
        certificate = self._engine.certificate
        return self._anchor(certificate.header, certificate, proving)

    def transaction(self, digest: bytes) -> api.TransactionAnswer:
        head = self._engine.certificate.header
        entry = self._history.find(digest, head)
        return api.TransactionAnswer(head.height, head.pulse, _view(entry) if entry else None)

    def receipt(self, digest: bytes, proving: Proving) -> api.ReceiptAnswer:
        certificate = self._engine.certificate
        entry = self._history.find(digest, certificate.header)
        if entry is None:
            raise NotFound(
                f"transaction {digest.hex()} has no receipt: it is in no block up to height "
                f"{certificate.header.height}"
            )
        height = entry.outcome.height
        return api.ReceiptAnswer(
            _view(entry),
            self._history.trees(height).receipts.inclusion_proof(entry.outcome.index),
            self._claim_proof(entry),
            self._anchor(self._history.header(height), certificate, proving),
        )

    def block(self, height: int, start: int, limit: int) -> api.BlockAnswer:
        self._check_height(height)
        header = self._history.header(height)
        entries = self._history.entries(header, start, limit)
        return api.BlockAnswer(api.HeaderView.of(header), list(map(_view, entries)))

    def signatures(self, height: int) -> api.SignaturesAnswer:
        self._check_height(height)
        if signatures := self._engine.signatures.get(height):
            return signatures
        raise NotFound(f"the signatures of block {height} are not kept; only recent blocks' are")

    def events(self, start: int, limit: int, account: bytes | None) -> api.EventsPage:
        page = self._history.events(start, limit, account, self._engine.certificate.header)
        events = [api.EventView.of(event, outcome) for event, outcome in page.events]
        return api.EventsPage(events, page.next, page.more)

    def _check_height(self, height: int) -> None:
        if height > (newest := self._engine.certificate.header.height):
            raise NotFound(f"there is no block {height}; the newest is {newest}")

    def _claim_proof(self, entry: Entry) -> api.ClaimProof | None:
        payment = entry.result.transaction.operation
        if entry.claim_id is None or not isinstance(payment, Pay):
            return None
        with self._engine.chain.reading() as (state, _):
            agent = View(state.get).agent(payment.agent)
        if agent is None:
            raise NotFound(f"the state has lost agent {payment.agent.hex()}")
        trees = self._history.trees(entry.outcome.height)
        index = trees.claim_ids.index(entry.claim_id)
        return api.ClaimProof(
            entry.claim_id.hex(),
            entry.policy.value,
            agent.charter.atom.hex(),
            index,
            trees.claims.inclusion_proof(index),
        )

    def _anchor(self, header: Header, certificate: Certificate, proving: Proving) -> api.Anchor:
        head, since = certificate.header, proving.since
        return api.Anchor(
            header.encode(),
            self._history.header_proof(header.height, head),
            head.encode(),
            certificate.signatures,
            [] if since is None else self._history.header_proof(since, head),
        )


def _view(entry: Entry) -> api.TransactionView:
    return api.TransactionView.of(entry.result)


def _complete(state: State, kind: Kind, prefix: str, noun: str) -> bytes:
    """The one id of a kind that starts with these hex digits, or else one that does not exist."""
    lowest = kind.key(bytes.fromhex(prefix.ljust(64, "0")))
    wanted = bytes([kind]).hex() + prefix
    first = lowest if state.get(lowest) else state.next_key(lowest)
    if not first.hex().startswith(wanted):
        return lowest[1:]
    if (second := state.next_key(first)).hex().startswith(wanted):
        raise Ambiguous(
            f"more than one {noun} starts with {prefix}, such as {first[1:].hex()} and "
            f"{second[1:].hex()}; give more digits"
        )
    return first[1:]
