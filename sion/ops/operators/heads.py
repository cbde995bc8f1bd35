"""Where a chain stands: by an operator's own folder, or by what its nodes can prove."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import aiohttp

from sion import api
from sion.crypto.verifier import BatchVerifier
from sion.errors import SionError
from sion.ledger.genesis import Genesis
from sion.ledger.headers import BadProof, Certificate, Header
from sion.ledger.storage import read_genesis
from sion.ledger.validators import ValidatorSet
from sion.node.cluster.folder import NodeFolder
from sion.node.cluster.seals import Seals
from sion.node.cluster.sources import Source, SourceError

ANSWER_SECONDS = 10

Tell = Callable[[str], None]


@dataclass(frozen=True)
class Head:
    """A certified header, the validators who sign the next one, and who told of them."""

    certificate: Certificate
    validators: ValidatorSet
    origin: str

    @property
    def header(self) -> Header:
        return self.certificate.header


def known_validators(folder: NodeFolder) -> list[ValidatorSet]:
    """By epoch. It takes no lock, so the node may be running."""
    if (genesis := read_genesis(folder.path)) is None:
        raise SionError(f"no node has run in {folder.path}; name a node's folder with --data-dir")
    seals, known = Seals(folder.chain), [genesis.first_validators]
    while seals.has_handover(known[-1].epoch):
        known.append(seals.handover(known[-1].epoch).successors)
    return known


def stored_head(folder: NodeFolder) -> Head:
    seal, known = Seals(folder.chain).latest(), known_validators(folder)
    if seal is None:
        raise SionError(
            f"{folder.path} has no certified block; use another node's folder, or if no node has "
            "one, start the chain again from a new genesis"
        )
    header = seal.certificate.header
    if not seal.certificate.signatures or known[-1].digest != header.next_validators:
        raise SionError(
            f"{folder.path} was catching up, so a block after its {header.height} is certified; "
            "use another node's folder"
        )
    return Head(seal.certificate, known[-1], str(folder.path))


async def fetch_genesis(urls: Sequence[str], chain_id: bytes | None) -> Genesis:
    """From the first node that has it. Without an id, it is that node's word."""
    failures = []
    async with aiohttp.ClientSession() as session:
        for url in urls:
            try:
                source = Source(session, url)
                answer = await source.get("/v1/genesis", api.GenesisAnswer, seconds=ANSWER_SECONDS)
                genesis = Genesis.decode(answer.genesis)
            except SourceError as error:
                failures.append(str(error))
            except ValueError:
                failures.append(f"{url} has a genesis that this sion cannot read")
            else:
                if chain_id in (None, genesis.chain_id):
                    return genesis
                failures.append(f"{url} serves another chain, {genesis.chain_id.hex()}")
    raise SionError(f"no node gave the chain's genesis: {'; '.join(failures)}")


async def survey(genesis: Genesis, urls: Sequence[str], tell: Tell) -> list[Head]:
    """Asks these nodes, and then every validator that an answer lists."""
    heads: list[Head] = []
    asked: set[str] = set()

    async def ask(url: str) -> None:
        try:
            async with asyncio.timeout(3 * ANSWER_SECONDS):
                heads.append(await _proven_head(Source(session, url), genesis))
        except SourceError as error:
            tell(str(error))
        except (BadProof, TimeoutError) as error:
            tell(f"{url} proved no header: {str(error) or 'it timed out'}")

    async with aiohttp.ClientSession() as session:
        while waiting := [url for url in dict.fromkeys(urls) if url and url not in asked]:
            asked.update(waiting)
            await asyncio.gather(*map(ask, waiting))
            sets = [head.validators for head in heads] or [genesis.first_validators]
            urls = [member.url for each in sets for member in each.members]
    return heads


async def _proven_head(source: Source, genesis: Genesis) -> Head:
    anchor = await source.get("/v1/head", api.Anchor, seconds=ANSWER_SECONDS)
    certificate = Certificate(Header.decode(anchor.certified_header), anchor.signatures)
    header, verifier = certificate.header, BatchVerifier()
    known = [genesis.first_validators]
    while known[-1].epoch < header.epoch or known[-1].digest != header.next_validators:
        page = await source.get("/v1/epochs", api.EpochsPage, {"epoch": known[-1].epoch})
        wanted = page.handovers[: header.epoch + 1 - known[-1].epoch]
        if not wanted:
            raise BadProof("it does not show how its validators came to be")
        for handover in map(api.HandoverView.read, wanted):
            if known[-1].digest != header.next_validators:
                handover.check(genesis.chain_id, known[-1], verifier)
                known.append(handover.successors)
    certificate.check(genesis.chain_id, known[header.epoch], verifier)
    return Head(certificate, known[-1], source.url)


def highest(heads: Sequence[Head]) -> Head:
    if not heads:
        raise SionError(
            "no node proved a certified header; name one with --node, or a stopped node's folder "
            "with --data-dir"
        )
    if len({head.header.chain_id for head in heads}) > 1:
        raise SionError("those nodes and folders are of different chains; name one chain's")
    by_height: dict[int, Head] = {}
    for head in heads:
        if (first := by_height.setdefault(head.header.height, head)).header != head.header:
            raise SionError(
                f"{first.origin} and {head.origin} have different certified headers at height "
                f"{head.header.height}, so over a third of the stake signed both; no restart "
                "mends that"
            )
    return by_height[max(by_height)]
