"""Serving HTTP at the address that `--listen` gave."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from sion.errors import SionError


@asynccontextmanager
async def served(runner: web.AppRunner, host: str, port: int) -> AsyncIterator[str]:
    """Gives its URL. Port 0 takes any free port."""
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            cause = os.strerror(error.errno or 0) if (error.errno or 0) > 0 else error.strerror
            raise SionError(
                f"cannot listen on {host}:{port}: {cause}; choose another address with --listen"
            ) from None
        yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
