"""What one node gives another so that it need not run every block, and the state's export."""

from collections.abc import Generator, Iterator
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from sion.ledger.auditing import PAGE_BITS, TIERS
from sion.ledger.headers import Certificate, Header
from sion.ledger.storage import page_key, read_checkpoint, read_page
from sion.store.files import StoreError
from sion.store.records import Records, Tables

SNAPSHOT_VERSION = 1
PART_BYTES = 2 << 20
"""A part ends with the page that takes it past this."""
BLOCKS_MAX = 4096

_Items = Annotated[list[bytes], Meta(max_length=BLOCKS_MAX)]


class Manifest(Struct):
    version: int
    header: Header
    proof: list[bytes]
    """That `header` is in the certified one's history, unless it is that one."""
    certificate: Certificate
    known: Header
    """The chain's header at the height that the caller has."""
    known_proof: list[bytes]
    """That it is in the history of `header`."""


class StatePart(Struct):
    """Stored pages of leaves. With those before them, they can be checked as they come."""

    pages: _Items
    uppers: _Items
    """The pages above the last one, lowest first."""


class Blocks(Struct):
    bodies: _Items
    """What follows the header in each one's record."""


def export_state(records: Records) -> Generator[tuple[Header, bytes], None, None]:
    """The newest checkpoint's header with each encoded `StatePart`, whatever is saved meanwhile."""
    return records.read_slowly(_parts)


def _parts(tables: Tables) -> Iterator[tuple[Header, bytes]]:
    def page(tier: int, index: int) -> bytes:
        if (stored := read_page(tables, page_key(tier, index))) is None:
            raise StoreError(f"page {tier}/{index} of the stored state is missing")
        return stored

    if (checkpoint := read_checkpoint(tables)) is None:
        raise StoreError("the chain has no checkpoint yet")
    last = checkpoint.state_size - 1 >> PAGE_BITS
    pages, size = [], 0
    for index in range(last + 1):
        pages.append(page(0, index))
        size += len(pages[-1])
        if size > PART_BYTES or index == last:
            uppers = [page(tier, index >> PAGE_BITS * tier) for tier in range(1, TIERS)]
            yield checkpoint.header, msgspec.msgpack.encode(StatePart(pages, uppers))
            pages, size = [], 0
