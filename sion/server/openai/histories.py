"""Which conversation a history of messages goes on with.

A history leads to one only if exactly one answer ever ended it, and only once. So a chat that was
edited or regenerated, or that reads like another, reaches no session that holds something else.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Self

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sion.agent.sessions import agents_folder
from sion.cancelling import to_the_end
from sion.crypto.hashing import Domain
from sion.store.records import Records, Tables, decoded

HISTORIES_VERSION = 1

_HEADS = "heads"
_HISTORY = Domain("chat history")


class Head(Struct, frozen=True):
    conversation: str
    instructions: bytes = b""
    """The digest of the system messages that it was last told."""
    is_taken: bool = False


_AMBIGUOUS = Head("", is_taken=True)


def digest_of(scope: object, lines: Iterable[tuple[str, str]]) -> bytes:
    """Apps trim and rewrap an answer's white space, so that does not count."""
    squeezed = [(role, " ".join(text.split())) for role, text in lines]
    return _HISTORY.digest(msgspec.json.encode((scope, squeezed)))


class Histories:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._records = Records(folder, HISTORIES_VERSION, [_HEADS])

    @classmethod
    @asynccontextmanager
    async def open(cls) -> AsyncIterator[Self]:
        histories = await asyncio.to_thread(cls, agents_folder() / "histories")
        try:
            yield histories
        finally:
            await asyncio.to_thread(histories._records.close)

    async def add(self, digest: bytes, head: Head) -> None:
        await self._change(digest, lambda found: _AMBIGUOUS if found else head)

    async def take(self, digest: bytes) -> Head | None:
        found = await self._change(digest, lambda found: found and replace(found, is_taken=True))
        return None if found is None or found.is_taken else found

    async def give_back(self, digest: bytes) -> None:
        """For one that was taken, and whose conversation was then told nothing."""
        await self._change(
            digest, lambda found: found and replace(found, is_taken=found == _AMBIGUOUS)
        )

    async def _change(
        self, digest: bytes, change: Callable[[Head | None], Head | None]
    ) -> Head | None:
        """Returns it as it was."""

        def write(tables: Tables) -> Head | None:
            stored = tables.get(_HEADS, digest)
            before = decoded(stored, Head, self._folder) if stored else None
            if (after := change(before)) != before:
                tables.put(_HEADS, digest, msgspec.json.encode(after))
            return before

        return await to_the_end(asyncio.to_thread(self._records.write, write))
