"""The root and leaf count of data that is read once, in pieces."""

import asyncio
import os
import stat
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from blake3 import blake3

from sion.crypto import merkle
from sion.crypto.bundle import LEAF_BYTES
from sion.crypto.hashing import DIGEST_BYTES, Domain
from sion.errors import SionError
from sion.ledger.deals import DealTerms
from sion.ledger.fields import short

PIECE_BYTES = 256 * LEAF_BYTES

Pieces = AsyncGenerator[bytes, None]
HashSink = Callable[[int, bytes], None]
"""Takes a level of the tree, and its next hashes end to end."""


class WrongData(SionError):
    """These bytes are not the ones that a deal is for."""


@dataclass(frozen=True)
class Content:
    root: bytes
    leaves: int
    size: int
    possession: bytes | None = None
    """Shows that the account it was made for had every byte, which the root alone does not."""


class TreeHasher:
    """Holds one hash for each level, and less than a leaf of data."""

    def __init__(self, sink: HashSink | None = None) -> None:
        self.size = 0
        self._sink = sink
        self._rest = b""
        self._unpaired = [b""] * 64

    def update(self, piece: bytes) -> None:
        self.size += len(piece)
        data = self._rest + piece
        whole = len(data) - len(data) % LEAF_BYTES
        self._add(memoryview(data)[:whole])
        self._rest = data[whole:]

    def finish(self) -> Content:
        self._add(self._rest)
        self._rest = b""
        leaves = leaves_in(self.size)
        edge = merkle.Frontier.load(leaves, lambda level, _: self._unpaired[level])
        return Content(edge.root, leaves, self.size)

    def _add(self, leaves: bytes | memoryview) -> None:
        level, hashes = 0, merkle.packed_leaf_hashes(leaves, LEAF_BYTES)
        while hashes:
            if self._sink:
                self._sink(level, hashes)
            hashes = self._unpaired[level] + hashes
            paired = len(hashes) - len(hashes) % (2 * DIGEST_BYTES)
            self._unpaired[level] = hashes[paired:]
            level, hashes = level + 1, merkle.parent_hashes(hashes[:paired])


def leaves_in(size: int) -> int:
    return -(-size // LEAF_BYTES)


def possession_hasher(account: bytes) -> blake3:
    return blake3(key=Domain("storage possession", account).key)


def open_regular(path: Path) -> IO[bytes]:
    """Refuses a pipe or a device, whose opening or reading might never end."""
    if stat.S_ISREG(path.stat().st_mode):
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            return open(descriptor, "rb")
        os.close(descriptor)
    raise WrongData(f"{str(path)!r} is not a regular file; pack a folder or a stream into one")


def describe(path: Path, holder: bytes | None = None) -> Content:
    """With `holder`, it also finds that account's proof of possession."""
    tree, possession = TreeHasher(), possession_hasher(holder) if holder else None
    with open_regular(path) as file:
        while piece := file.read(PIECE_BYTES):
            tree.update(piece)
            if possession:
                possession.update(piece)
    content = tree.finish()
    if content.size == 0:
        raise SionError(f"{path} is empty, and a deal is for at least one byte")
    return replace(content, possession=possession.digest()) if possession else content


async def read_pieces(path: Path) -> Pieces:
    with await asyncio.to_thread(open_regular, path) as file:
        while piece := await asyncio.to_thread(file.read, PIECE_BYTES):
            yield piece


async def copy_checked(
    pieces: Pieces, terms: DealTerms, file: IO[bytes], sink: HashSink | None = None
) -> Content:
    """Raises WrongData unless it was the deal's data. It never writes more than that can be."""
    tree, size_max = TreeHasher(sink), terms.leaves * LEAF_BYTES

    def take(piece: bytes) -> None:
        tree.update(piece)
        file.write(piece)

    async with aclosing(pieces):
        async for piece in pieces:
            if tree.size + len(piece) > size_max:
                raise WrongData(f"the data is longer than the deal's {size_max} bytes at most")
            taking = asyncio.ensure_future(asyncio.to_thread(take, piece))
            try:
                await asyncio.shield(taking)
            finally:
                await taking  # the caller closes its files next, even if it was cancelled
    content = tree.finish()
    if (content.leaves, content.root) != (terms.leaves, terms.root):
        raise WrongData(
            f"the data has the root {short(content.root)} and a leaf count of {content.leaves}, "
            f"and the deal is for {short(terms.root)} and {terms.leaves}"
        )
    file.flush()
    return content
