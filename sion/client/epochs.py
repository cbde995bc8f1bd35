"""What a light client knows of a chain's validators, and how it follows their changes."""

import asyncio
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec

from sion import api
from sion.client import endpoint
from sion.client.endpoint import Endpoint
from sion.client.errors import Miss, NodeUnreachable
from sion.crypto.verifier import BatchVerifier
from sion.ledger.headers import BadProof, Header
from sion.ledger.validators import ValidatorSet
from sion.store.documents import read_document, write_document
from sion.store.files import StoreError, locked

_VERSION = 1


@dataclass(frozen=True)
class Epoch:
    validators: ValidatorSet
    first_height: int = 0


@dataclass(frozen=True)
class Known:
    """A certified header, and the epoch whose validators signed it."""

    header: Header
    epoch: Epoch

    @cached_property
    def ends_epoch(self) -> bool:
        return self.header.next_validators != self.epoch.validators.digest

    @property
    def next_epoch(self) -> int:
        """That of the header after this one."""
        return self.header.epoch + self.ends_epoch

    def refuse_if_retired(self, certified: Header) -> None:
        if certified.epoch >= self.next_epoch or certified == self.header:
            return
        last = self.header.height if self.ends_epoch else self.epoch.first_height - 1
        if certified.height > last:
            raise BadProof(
                f"the node shows block {certified.height} as certified by the validators of "
                f"epoch {certified.epoch}, who had handed over by block {last}; use another node"
            )
        behind = (
            f"the node is behind, in epoch {certified.epoch}, and the chain has been seen in "
            f"epoch {self.next_epoch}; use another, or after a restore, `sion verify --forget`"
        )
        raise Miss(NodeUnreachable(behind, 503))

    def may_replace(self, kept: "Known | None", extended: "Known | None") -> bool:
        """Only if it was proven to extend one as new, or it retires the kept one's validators."""
        if kept is None or self.next_epoch > kept.next_epoch:
            return True
        proven = extended is not None and kept.header.height <= extended.header.height
        return proven and self.header.height > kept.header.height


async def follow_handovers(
    node: Endpoint,
    chain_id: bytes,
    start: Known | Epoch,
    wanted: int,
    verifier: BatchVerifier,
) -> Epoch:
    """The epoch of that number, reached by one checked handover after another.

    Only a handover that holds up earns back its bytes, so a liar wastes one page at most.
    """
    epoch = start.epoch if isinstance(start, Known) else start
    allowance = endpoint.PROOF_BYTES_MAX
    while (number := epoch.validators.epoch) < wanted:
        try:
            content = await node.fetch("/v1/epochs", {"epoch": number}, allowance)
        except Miss as miss:
            if not miss.is_refusal:
                raise
            raise BadProof(f"the node does not show how epoch {number} ended: {miss}") from None
        allowance -= len(content)
        if not (views := node.decode(content, api.EpochsPage).handovers[: wanted - number]):
            raise BadProof(f"the node does not show how epoch {number} ended")
        for view in views:
            handover = view.read()
            await asyncio.to_thread(handover.check, chain_id, epoch.validators, verifier)
            header = handover.certificate.header
            if header.height < epoch.first_height or not _agrees(header, start):
                raise BadProof(
                    f"the node ends epoch {header.epoch} at block {header.height}, which "
                    "contradicts a header seen before; use another node"
                )
            epoch = Epoch(handover.successors, header.height + 1)
            allowance += len(msgspec.json.encode(view))
    return epoch


def _agrees(ending: Header, start: Known | Epoch) -> bool:
    if not isinstance(start, Known) or ending.epoch != start.header.epoch:
        return True
    return ending == start.header if start.ends_epoch else ending.height > start.header.height


class _Saved(msgspec.Struct):
    header: bytes
    validators: bytes
    first_height: int


def load(folder: Path, chain_id: bytes) -> Known | None:
    path = _path(folder, chain_id)
    try:
        if (saved := read_document(path, _Saved, _VERSION)) is None:
            return None
        header, validators = Header.decode(saved.header), ValidatorSet.decode(saved.validators)
        if (header.chain_id, header.epoch) != (chain_id, validators.epoch):
            raise ValueError("its parts do not belong together")
    except StoreError as error:
        raise StoreError(f"{error}; `sion verify --forget` drops it") from None
    except (BadProof, ValueError) as error:
        raise StoreError(f"cannot read {path} ({error}); `sion verify --forget` drops it") from None
    return Known(header, Epoch(validators, saved.first_height))


def keep(folder: Path, known: Known, extended: Known | None) -> None:
    header, epoch = known.header, known.epoch
    with locked(folder / "lock"):
        if known.may_replace(load(folder, header.chain_id), extended):
            saved = _Saved(header.encode(), epoch.validators.encode(), epoch.first_height)
            write_document(_path(folder, header.chain_id), saved, _VERSION)


def drop(folder: Path, chain_id: bytes) -> None:
    _path(folder, chain_id).unlink(missing_ok=True)


def _path(folder: Path, chain_id: bytes) -> Path:
    return folder / f"{chain_id.hex()}.json"
