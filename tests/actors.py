"""The accounts and agents that tests against a node start from."""

from contextlib import asynccontextmanager
from dataclasses import dataclass

import aiohttp
from aiohttp import web

from sion.client import USD, Caveats, KeyPolicy, Pay, Register, Wallet, agent_id

ALICE, BOB, CAROL = map(Wallet.well_known, ("alice", "bob", "carol"))


@dataclass
class Chartered:
    wallet: Wallet
    id: bytes

    def pay(self, amount=USD, payee=BOB):
        return Pay(self.id, payee.account, amount, "hosting")


async def chartered(client, policy=KeyPolicy.LATTICE):
    """Alice's agent: 100 USD, only to bob, 10 a payment, 50 at once, and 1 USD of fee money."""
    wallet = Wallet.generate("helper", policy)
    caveats = Caveats(10 * USD, 50 * USD, USD // 20, 100_000, (BOB.account,))
    assert (await client.faucet(wallet.account, USD)).ok
    result = await client.send(
        ALICE, Register(wallet.account, caveats, 100 * USD), consenting=[wallet]
    )
    assert result.ok
    return Chartered(wallet, agent_id(result.outcome.digest))


@asynccontextmanager
async def proxy(target, interfere):
    """A server before a node. `await interfere(request, forward)` gives each response."""

    async def handle(request):
        async def forward():
            async with session.request(
                request.method,
                target + request.path_qs,
                data=await request.read(),
                headers={
                    k: v for k, v in request.headers.items() if k in ("Accept", "Content-Type")
                },
            ) as answer:
                body = await answer.read()
                return web.Response(
                    body=body, status=answer.status, content_type=answer.content_type
                )

        return await interfere(request, forward)

    application = web.Application()
    application.router.add_route("*", "/{path:.*}", handle)
    runner = web.AppRunner(application)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        async with aiohttp.ClientSession() as session:
            yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
