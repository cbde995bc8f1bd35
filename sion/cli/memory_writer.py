"""Holding a command's wallet to be its log's writer."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sion.cli.common import Connected
from sion.client import Found, LogHead, Wallet
from sion.errors import SionError
from sion.ledger.fields import short
from sion.memory.access import Memory, open_memory


async def written_by(on: Connected, wallet: Wallet, log: str) -> Found[LogHead]:
    found = await on.client.log(log)
    if (writer := found.value.writer) != wallet.account:
        raise SionError(f"only {on.wallets.name_of(writer)} writes to memory log {short(found.id)}")
    return found


@asynccontextmanager
async def writing(on: Connected, wallet: Wallet, log: str) -> AsyncIterator[Memory]:
    async with open_memory(on.client, (await written_by(on, wallet, log)).id) as kept:
        yield kept
