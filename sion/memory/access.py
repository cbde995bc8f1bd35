"""A log together with its head on the ledger, for use on the event loop."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from itertools import islice
from typing import TypeVar

from msgspec.structs import replace

from sion.agent.together import together
from sion.cancelling import to_the_end
from sion.client import Client, CommitLog, LogHead, NodeUnreachable, Result, Wallet
from sion.client.sentences.phrases import counted
from sion.errors import SionError
from sion.ledger.fields import short
from sion.memory import proofs, words
from sion.memory.atoms import SEARCHED, of_subject
from sion.memory.contents import FACTS, Contents
from sion.memory.locking import in_turn
from sion.memory.log import MemoryLog, log_folder, shared_logs
from sion.memory.proofs import Recall
from sion.store.sharing import shared

SCANNED_MAX = 200
NODE_SECONDS_MAX = 10
"""For what can go on without the node."""

T = TypeVar("T")
Send = Callable[[Wallet, CommitLog], Awaitable[Result]]

_CLOSED = b"closed"


class ReadOnly(SionError):
    """The log is sealed, or its agent is offboarded."""


def noted_read_only(contents: Contents) -> str | None:
    """Why it is, as far as is known without asking the node."""
    why = contents.tables.get(FACTS, _CLOSED)
    return why.decode(errors="replace") if why else None


class Memory:
    """Reading and changing go on while the node is away. Proving and committing do not."""

    def __init__(self, log: MemoryLog, client: Client, clock: Callable[[], float]) -> None:
        self.log, self.client, self.clock = log, client, clock
        self.name = f"memory log {short(log.id)}"

    async def read(self, reader: Callable[[Contents], T]) -> T:
        return await to_the_end(shared(self.log.read, reader))

    async def change(self, writer: Callable[[Contents], T]) -> T:
        """One durable transaction. Raises ReadOnly."""
        head = await self._head_if_served()

        def write(contents: Contents) -> T:
            if why := noted_read_only(contents):
                raise ReadOnly(why)
            if head:  # or an old copy of the log would grow beside the true one
                proofs.check_head(contents, head)
            return writer(contents)

        return await self.keep(write)

    async def keep(self, writer: Callable[[Contents], T]) -> T:
        """A transaction that appends nothing, and so is open to a read-only log."""
        return await to_the_end(shared(self.log.write, writer))

    async def why_read_only(self) -> str | None:
        await self._head_if_served()
        return await self.read(noted_read_only)

    async def head(self) -> LogHead:
        """Proven, as a light client proves it."""
        return (await self.client.log(self.log.id, proven=True)).value

    async def recall(self, subject: str, relation: str | None = None) -> Recall:
        """With a relation, every atom, proved complete. Without, the newest that are in force."""
        head = await self.head()
        if relation is not None:
            return await self.keep(
                lambda contents: proofs.recall(contents, head, subject, relation)
            )

        def scan(contents: Contents) -> Recall:
            proofs.check_head(contents, head)
            numbers = sorted(islice(contents.labelled(of_subject(subject)), SCANNED_MAX))
            found = proofs.recalled(contents, head, numbers)
            cut = sum(number < head.size for number in numbers)
            return Recall(found[:cut], found[cut:], None)

        return await self.read(scan)

    async def search(
        self, query: str, most: int = words.HITS_MAX, label: str = SEARCHED
    ) -> list[words.Hit]:
        """Each hit is checked against the tree, and that against the head if the node answers."""
        if head := await self._head_if_served():
            await self.read(lambda contents: proofs.check_head(contents, head))
        if not query.strip():
            return []
        return await to_the_end(asyncio.to_thread(words.search, self.log, query, most, label))

    async def commit(
        self,
        wallet: Wallet,
        *,
        manifest: bytes | None = None,
        seal: bool = False,
        send: Send | None = None,
    ) -> Result | None:
        """None if the head had it all, perhaps by another's commit. A refusal is a result."""
        size = await self.read(lambda contents: contents.size)
        async with in_turn(self.log.folder / "commit.lock"):
            head = (await self.client.log(self.log.id)).value
            if head.writer != wallet.account:
                raise SionError(f"{wallet.name} is not the writer of {self.name}")
            if head.sealed:
                raise ReadOnly(self._sealed)
            has_all = head.size >= size and (head.index or not size)
            if has_all and not seal and manifest in (None, head.manifest):
                await self.read(lambda contents: proofs.check_head(contents, head))
                return None
            operation = await self.keep(
                lambda contents: proofs.commit_operation(contents, self.log.id, head)
            )
            operation = replace(operation, manifest=manifest or head.manifest, seal=seal)
            result = await (send or self.client.send)(wallet, operation)
            if result.ok and (pulse := result.outcome.pulse) is not None:
                await self.keep(
                    lambda contents: proofs.note_commit(contents, operation.size, pulse)
                )
            return result

    @property
    def _sealed(self) -> str:
        return f"{self.name} is sealed; `sion memory open` starts another"

    async def _head_if_served(self) -> LogHead | None:
        """Also notes whether the log is read-only, for when the node is away."""
        with suppress(NodeUnreachable, TimeoutError):
            async with asyncio.timeout(NODE_SECONDS_MAX):
                head, why = await together((self.client, self.log, "standing"), self._standing)
            if why != await self.read(noted_read_only):
                noted = (why or "").encode()
                await self.keep(lambda contents: contents.tables.put(FACTS, _CLOSED, noted))
            return head
        return None

    async def _standing(self) -> tuple[LogHead, str | None]:
        """Its head, and why it is read-only."""
        head = (await self.client.log(self.log.id)).value
        if head.agent and (await self.client.agent(head.agent)).agent.revoked:
            return head, f"agent {short(head.agent)} is offboarded, so its memory is read-only"
        return head, self._sealed if head.sealed else None


@asynccontextmanager
async def open_memory(
    client: Client, log: bytes | str, clock: Callable[[], float] = time.time
) -> AsyncIterator[Memory]:
    """By its id or the start of one. A process may open one log any number of times at once."""
    if not isinstance(log, bytes) or not log_folder(log).exists():
        found = await client.log(log)
        log, size = found.id, found.value.size
        if size and not log_folder(log).exists():
            raise SionError(
                f"memory log {short(log)} has {counted(size, 'atom')} committed, and none is "
                "here; check SION_HOME, or bring it back with `sion memory restore`"
            )
    kept = await to_the_end(asyncio.to_thread(shared_logs.take, log))
    try:
        yield Memory(kept, client, clock)
    finally:
        await to_the_end(asyncio.to_thread(shared_logs.give_back, kept))
