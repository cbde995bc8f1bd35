"""Bringing a log back from its archive, or going on in a new log if its head is out of reach."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from sion.cancelling import to_the_end
from sion.client import Client, LogHead, OpenLog, Result, Wallet, log_id
from sion.client.sentences.phrases import counted
from sion.errors import SionError
from sion.ledger.fields import short
from sion.ledger.operations import Operation
from sion.memory.atoms import Origin
from sion.memory.cipher import BadArchive
from sion.memory.damage import span
from sion.memory.rebuilding import Rebuilt, mark_continuation, rebuild
from sion.memory.swapping import swapping
from sion.storage.content import describe

_SPANS_NAMED_MAX = 10


@dataclass(frozen=True)
class Restored:
    log: bytes
    """The one that has the atoms now. If it is new, they are still to be committed."""
    rebuilt: Rebuilt
    set_aside: list[Path]
    is_read_only: bool = False
    """It is new, and must be sealed, since the old one was read-only."""


async def restore(
    client: Client,
    wallet: Wallet,
    log: bytes,
    obtain: Callable[[LogHead, Path], Awaitable[Path]],
    by: Origin,
    *,
    any_archive: bool = False,
    new_log: bool = False,
    send: Callable[[Wallet, Operation], Awaitable[Result]] | None = None,
) -> Restored:
    """`obtain` gives the archive's file, and may use the path for it. A failure changes nothing."""
    with swapping(log) as swap:
        head = (await client.log(log, proven=True)).value
        if not (head.manifest or any_archive):
            raise SionError(
                f"the head of memory log {short(log)} names no archive; if one was made all the "
                "same, add --any-archive"
            )
        archive = await obtain(head, swap.scratch / "archive")

        def build() -> Rebuilt:
            seeds = (wallet.signer or wallet).seeds
            rebuilt = rebuild(archive, seeds, log, head, swap.new, by)
            if not any_archive and describe(archive).root != head.manifest:
                raise BadArchive(
                    "it is intact, but is not the one that the head's manifest names, which may "
                    "hold more; --any-archive takes it all the same"
                )
            return rebuilt

        try:
            rebuilt = await to_the_end(asyncio.to_thread(build))
        except BadArchive as error:
            raise BadArchive(f"cannot use the archive, and nothing was changed: {error}") from None
        if rebuilt.has_head:
            if rebuilt.is_needed:
                swap.replace(keep_old=rebuilt.leaves_some_behind)
            return Restored(log, rebuilt, swap.set_aside)
        if not new_log:
            raise SionError(
                f"the archive is sound and holds {counted(rebuilt.archived, 'atom')}, but the head "
                f"has moved on to {head.size}, and neither the archive nor this machine has "
                f"{spans(rebuilt.lost)}. Nothing was changed. Put back a newer copy of "
                f"{swap.folder} if there is one; or add --new-log to go on in a new log with all "
                "the rest, since this head can never be extended without them"
            )
        await to_the_end(
            asyncio.to_thread(mark_continuation, swap.new, log, head, spans(rebuilt.lost), by)
        )
        is_offboarded = bool(head.agent and (await client.agent(head.agent)).agent.revoked)
        opening = OpenLog(None if is_offboarded else head.agent, head.policy)
        if not (result := await (send or client.send)(wallet, opening)).ok:
            raise SionError(
                f"the ledger opened no new log, and nothing was changed: {result.outcome.reason}"
            )
        swap.move_to(new := log_id(result.outcome.digest))
        return Restored(new, rebuilt, swap.set_aside, is_offboarded or head.sealed)


def spans(numbers: Sequence[int]) -> str:
    """Of rising numbers, as `atom 3, atoms 7 to 9`."""
    runs = [list(run) for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    named = [span(run[0][1], run[-1][1] + 1) for run in runs[:_SPANS_NAMED_MAX]]
    rest = sum(map(len, runs[_SPANS_NAMED_MAX:]))
    return ", ".join(named) + f" and {rest} more" * bool(rest)
