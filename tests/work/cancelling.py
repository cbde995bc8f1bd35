"""Cutting a job short at one of its writes, in place of the end of its process."""

import asyncio
import itertools
from contextlib import suppress

from sion.store.records import Records


async def is_cut_short(job, step, monkeypatch):
    """Cancels it at its write of that number, from 0. False if it ends before that."""
    write, loop, writes = Records.write, asyncio.get_running_loop(), itertools.count()

    def dying(records, writer):
        is_step = writer.__name__ != "<lambda>"  # opening a store is none
        if is_step and next(writes) >= step:
            loop.call_soon_threadsafe(running.cancel)
            raise asyncio.CancelledError
        return write(records, writer)

    with monkeypatch.context() as patched, suppress(asyncio.CancelledError):
        patched.setattr(Records, "write", dying)
        await (running := asyncio.create_task(job))
    return running.cancelled()
