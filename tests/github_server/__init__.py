"""A stand-in for GitHub's REST and GraphQL APIs on loopback, with their limits.

    async with github_server() as hub:
        hub.repo("acme/app").open_issue("dana", "Login fails", "@sion-helper fix it")

`hub.environment` points the product at it. `hub.url + "/api/v3"` is its address as GitHub
Enterprise. See `Hub` for faults of one request, and `Repository` for deeds and lasting faults.
"""

from contextlib import asynccontextmanager
from time import time

from aiohttp import web

from tests.github_server.hub import Hub
from tests.github_server.objects import user

__all__ = ["github_server", "user"]


@asynccontextmanager
async def github_server(clock=time, login="sion-helper", limits=True, graphql=True):
    hub = Hub(clock, login, limits, graphql)
    runner = web.ServerRunner(web.Server(hub.serve, access_log=None), shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
        hub.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        yield hub
    finally:
        for repo in hub.repos.values():
            repo.restore()
        await runner.cleanup()
