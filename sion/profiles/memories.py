"""Finding a profile's memory."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sion.agent import Runtime
from sion.memory.access import Memory, open_memory
from sion.memory.owners import own_log, own_or_new_log
from sion.profiles.store import Profile


def log_of(profile: Profile) -> bytes | None:
    """The one that its settings name, else its agent's own if that was opened. It blocks."""
    named = profile.settings.memory
    return bytes.fromhex(named) if named else own_log(profile.agent)


@asynccontextmanager
async def memory_of(runtime: Runtime, profile: Profile) -> AsyncIterator[Memory]:
    """It opens the agent's log on the ledger if there is none yet."""
    if (log := await asyncio.to_thread(log_of, profile)) is None:
        wallet = await asyncio.to_thread(runtime.wallets.load, profile.wallet)
        log = await own_or_new_log(runtime.client, wallet, profile.agent)
    async with open_memory(runtime.client, log, runtime.clock) as memory:
        yield memory
