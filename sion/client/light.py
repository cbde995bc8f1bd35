"""A light client: it believes nothing that a quorum's certificate and a Merkle path do not show."""

import asyncio
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, TypeVar

from sion import api
from sion.client.answers import result_of, view_of
from sion.client.connection import Connection, NodeError, Query
from sion.crypto import merkle
from sion.crypto.keys import KeyPolicy
from sion.crypto.verifier import BatchVerifier
from sion.ledger.claims import Claim, receipt_claim
from sion.ledger.fields import short
from sion.ledger.headers import BadProof, Certificate, Header
from sion.ledger.objects import Kind
from sion.ledger.operations import Pay
from sion.ledger.outcomes import Result
from sion.ledger.proofs import is_in_history
from sion.ledger.transactions import ChainDomains
from sion.ledger.view import AccountInfo, AgentInfo, View, account_info, agent_info
from sion.store.files import StoreError, locked, write_file

T = TypeVar("T")
A = TypeVar("A", bound=api.StateAnswer)


@dataclass(frozen=True)
class Trust:
    """What an answer rests on."""

    header: Header
    """The header of the block that the answer is about."""
    newest: Header
    """The newest header that the answer holds for. A receipt holds for all after its own."""
    stake: int
    total_stake: int
    pinned: bool
    """False if the chain id, and so the list of validators, is only the node's word."""

    @property
    def age_seconds(self) -> float:
        """How old that newest header is by this machine's clock."""
        return max(0.0, time.time() - self.newest.time_ms / 1000)


@dataclass(frozen=True)
class Proven(Generic[T]):
    value: T
    trust: Trust


@dataclass(frozen=True)
class Receipt:
    result: Result
    claim: Claim | None
    """A payment's receipt claim, proven to be among its block's claims."""


class LightClient:
    """Every method raises BadProof where the node's answer does not hold up.

    It keeps the newest header it has seen, in `folder` if given, and refuses a node whose chain
    does not contain that header.
    """

    def __init__(self, connection: Connection, folder: Path | None) -> None:
        self._connection = connection
        self._folder = folder
        self._verifier = BatchVerifier()
        self._newest: Header | None = None

    async def header(self, *, current: bool = True) -> Trust:
        """The newest certified header. With `current`, an idle node seals one in this Pulse."""
        seen, query = await self._query(current=current)
        return await self._check(await self._connection.get("/v1/head", api.Anchor, query), seen)

    async def receipt(self, digest: bytes) -> Proven[Receipt]:
        seen, query = await self._query()
        path = f"/v1/receipts/{digest.hex()}"
        answer = await self._connection.get(path, api.ReceiptAnswer, query)
        trust = await self._check(answer.anchor, seen)
        header = trust.header
        result = result_of(answer.transaction, digest, ChainDomains(header.chain_id))
        outcome = result.outcome
        included = merkle.verify_inclusion(
            outcome.receipt_digest,
            outcome.index,
            header.transactions,
            answer.proof,
            header.receipts_root,
        )
        if not included or (outcome.height, outcome.pulse) != (header.height, header.pulse):
            raise BadProof(f"the receipt of {short(digest)} is not in block {header.height}")
        return Proven(Receipt(result, _check_claim(result, answer.claim, header)), trust)

    async def account(self, account: bytes) -> Proven[AccountInfo]:
        view, trust = await self._state(f"/v1/accounts/{account.hex()}")
        return Proven(account_info(view, account), trust)

    async def agent(self, agent: bytes) -> Proven[AgentInfo | None]:
        """An agent with its whole lineage, against one header; None if proven not to exist."""
        try:
            view, trust = await self._state(f"/v1/agents/{agent.hex()}")
        except NodeError as error:
            if error.status != 404:
                raise
            view, trust = await self._state(_object_path(Kind.CHARTER.name, agent))
        return Proven(agent_info(view, agent), trust)

    async def object(self, kind: str, identifier: bytes) -> Proven[bytes | None]:
        """The bytes of any object, such as a `charter`; None if it is proven absent."""
        view, trust = await self._state(_object_path(kind, identifier))
        return Proven(view.get(Kind[kind.upper()].key(identifier)) or None, trust)

    async def _state(self, path: str) -> tuple[View, Trust]:
        return (await self.state(path, api.StateAnswer))[1:]

    async def state(self, path: str, kind: type[A]) -> tuple[A, View, Trust]:
        """A route's answer, which is the node's word, and a view of the objects that it proves."""
        seen, query = await self._query(current=True)
        answer = await self._connection.get(path, kind, query | {"proof": "true"})
        if answer.proof is None:
            raise BadProof("the node's answer has no proof")
        trust = await self._check(answer.proof.anchor, seen)
        if seen and trust.header.height < seen.height:
            raise BadProof(f"the node proved the state of an old block, {trust.header.height}")
        try:
            proofs = {bytes.fromhex(key): proof for key, proof in answer.proof.objects.items()}
        except ValueError:
            raise BadProof("a state proof's key is not hex") from None
        root = trust.header.state_root
        # A state is as old as its own header, however new the certificate that proves it.
        trust = replace(trust, newest=trust.header)
        values = {key.hex(): proof.value(key, root) for key, proof in proofs.items()}
        return answer, view_of(values), trust

    async def _query(self, *, current: bool = False) -> tuple[Header | None, Query]:
        genesis = await self._connection.genesis()
        if self._newest is None and self._folder:
            self._newest = await asyncio.to_thread(_load, self._folder, genesis.chain_id)
        query: Query = {"current": "true"} if current else {}
        return self._newest, query | ({"since": self._newest.height} if self._newest else {})

    async def _check(self, anchor: api.Anchor, seen: Header | None) -> Trust:
        genesis = await self._connection.genesis()
        certified, header = Header.decode(anchor.certified_header), Header.decode(anchor.header)
        stake = Certificate(certified, anchor.signatures).check(
            genesis.chain_id, genesis.first_validators, self._verifier
        )
        if seen and not is_in_history(seen, certified, anchor.since_proof):
            raise BadProof(
                f"the node's chain, at height {certified.height}, does not contain block "
                f"{seen.height} as it was seen before: it is behind, restored from a backup, or "
                "forked. Use another node, or forget that header with `sion verify --forget`"
            )
        if not is_in_history(header, certified, anchor.header_proof):
            raise BadProof(f"block {header.height} is not in the certified chain")
        # Only what was proven to extend the newest header may replace it.
        if self._newest == seen and certified != seen:
            self._newest = certified
            if self._folder:
                await asyncio.to_thread(_keep, self._folder, certified, seen)
        total = sum(validator.stake for validator in genesis.validators)
        return Trust(header, certified, stake, total, self._connection.pinned is not None)

    async def forget(self) -> None:
        """Drops the newest header seen, after a chain was knowingly restored from a backup."""
        genesis = await self._connection.genesis()
        self._newest = None
        if self._folder:
            _path(self._folder, genesis.chain_id).unlink(missing_ok=True)


def _object_path(kind: str, identifier: bytes) -> str:
    return f"/v1/objects/{kind.lower()}/{identifier.hex()}"


def _check_claim(result: Result, proof: api.ClaimProof | None, header: Header) -> Claim | None:
    payment, outcome = result.transaction.operation, result.outcome
    if not (isinstance(payment, Pay) and outcome.ok and outcome.detail):
        return None
    if proof is None or proof.signer_policy not in list(KeyPolicy):
        raise BadProof("the payment's receipt claim is missing from the answer")
    policy, atom = KeyPolicy(proof.signer_policy), bytes.fromhex(proof.charter_atom)
    claim = receipt_claim(result.transaction.sender, policy, atom, payment, outcome.digest)
    if claim.id != outcome.detail or not merkle.verify_inclusion(
        claim.id, proof.index, header.claims, proof.proof, header.claims_root
    ):
        raise BadProof(f"the receipt claim is not among the claims of block {header.height}")
    return claim


def _path(folder: Path, chain_id: bytes) -> Path:
    return folder / f"{chain_id.hex()}.header"


def _load(folder: Path, chain_id: bytes) -> Header | None:
    path = _path(folder, chain_id)
    try:
        return Header.decode(path.read_bytes()) if path.exists() else None
    except BadProof as error:
        raise StoreError(f"cannot read {path} ({error}); `sion verify --forget` drops it") from None


def _keep(folder: Path, header: Header, extended: Header | None) -> None:
    with locked(folder / "lock"):
        kept = _load(folder, header.chain_id)
        if kept is None or (extended and kept.height <= extended.height):
            write_file(_path(folder, header.chain_id), header.encode())
