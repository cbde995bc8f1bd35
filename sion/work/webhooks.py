"""Taking GitHub's webhooks beside the polls."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sion.agent.vault import credential
from sion.channels import Reading
from sion.errors import SionError
from sion.listening import runner_of, served
from sion.work.runner import Runner

ADDRESS_DEFAULT = "127.0.0.1:8794"
SECRET = "GITHUB_WEBHOOK_SECRET"


@asynccontextmanager
async def listening(runner: Runner, host: str, port: int) -> AsyncIterator[str]:
    """Gives its URL."""
    if not (secret := await asyncio.to_thread(credential, SECRET)):
        raise SionError(
            f"--listen needs the webhooks' secret; set {SECRET}, or store it with "
            f"`sion agent credential add {SECRET}`"
        )

    async def take(reading: Reading) -> None:
        await runner.hearing.learn_members()  # a delivery may come long after a poll
        await runner.router.take(reading)

    channel = await runner.github()
    app = channel.webhook_app(secret, lambda: runner.board.rules.watches, take)
    async with served(runner_of(app, shutdown_seconds=1), host, port) as url:
        yield url
