"""Which log is an agent's own. Its profiles share it, and it outlives them."""

import asyncio
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from sion.agent.together import read_together, together
from sion.client import Client, OpenLog, Wallet, log_id
from sion.errors import SionError
from sion.memory.locking import in_turn
from sion.memory.log import memory_folder
from sion.store.documents import read_document, write_document

_VERSION = 1


class _Own(Struct):
    log: Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]


def own_log(agent: str) -> bytes | None:
    """By the agent's id in hex. It blocks."""
    found = read_document(_path(agent), _Own, _VERSION)
    return bytes.fromhex(found.log) if found else None


def adopt(agent: str, log: bytes, *, instead: bool = False) -> bytes:
    """Returns the agent's own: this one, unless it had another and not `instead`. It blocks."""
    try:
        write_document(_path(agent), _Own(log.hex()), _VERSION, overwrite=instead)
    except FileExistsError:
        return own_log(agent) or log
    return log


async def open_log(client: Client, wallet: Wallet, agent: str) -> bytes:
    """A new one, which becomes the agent's own if it has none."""
    result = await client.send(wallet, OpenLog(bytes.fromhex(agent)))
    if not result.ok:
        raise SionError(
            f"the ledger opened no memory log for {wallet.name}: {result.outcome.reason}"
        )
    await asyncio.to_thread(adopt, agent, log := log_id(result.outcome.digest))
    return log


async def own_or_new_log(client: Client, wallet: Wallet, agent: str) -> bytes:
    """Sessions that start together open one between them."""

    async def open_one() -> bytes:
        async with in_turn(_path(agent).with_suffix(".lock")):
            log = await asyncio.to_thread(own_log, agent) or await open_log(client, wallet, agent)
            return await asyncio.to_thread(adopt, agent, log)

    key = client, wallet.account, agent, "own log"
    return await read_together(own_log, agent) or await together(key, open_one)


def _path(agent: str) -> Path:
    return memory_folder() / "agents" / f"{agent}.json"
