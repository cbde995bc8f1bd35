"""A gateway and hosts on loopback, with a wire between them that the test can break."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import aiohttp
import msgspec
from msgspec.structs import replace
from yarl import URL

from sion.profiles.store import Profiles
from sion.server.gateway import protocol as p
from sion.server.gateway.app import Options, serving_gateway
from sion.server.gateway.host import host

TOKEN = "the-callers'-own-token"
MACHINE = "1" * 64


async def soon(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


class Wire:
    """Passes connections on to `port`. It cuts one at each piece that holds one of `losing`."""

    def __init__(self):
        self.port, self.losing, self.passed = 0, [], bytearray()

    async def connect(self, reader, writer):
        with suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.port)
            await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))
        writer.close()

    async def _copy(self, reader, writer):
        with suppress(OSError):
            while piece := await reader.read(1 << 20):
                if self.losing and self.losing[0] in piece:
                    del self.losing[0]
                    break
                self.passed += piece
                writer.write(piece)
        writer.close()


class Rig:
    def __init__(self, helper, profile):
        self.helper, self.profile = helper, profile
        self.now, self.told, self.wire = 1000.0, [], Wire()

    @asynccontextmanager
    async def opened(self):
        async with (
            await asyncio.start_server(self.wire.connect, "127.0.0.1", 0) as wire,
            aiohttp.ClientSession() as self.http,
            AsyncExitStack() as self._gateway,
        ):
            self.wire_url = f"http://127.0.0.1:{wire.sockets[0].getsockname()[1]}"
            await self.start()
            yield self

    async def start(self, **options):
        """In place of the one that runs."""
        await self.stop()
        options = Options("gate", TOKEN, **{"urls": [self.wire_url]} | options, clock=self._clock)
        gateway = serving_gateway(self.helper.client, options, "127.0.0.1", 0)
        self.url = await self._gateway.enter_async_context(gateway)
        self.wire.port = URL(self.url).port

    async def stop(self):
        await self._gateway.aclose()

    def keep(self, model, **settings):
        settings = replace(self.profile.settings, models=(model,), **settings)
        Profiles().save(replace(self.profile, settings=settings), overwrite=True)

    def host(self, profile=None, **options):
        profile, url = profile or self.profile, self.wire_url
        return host(self.chats, profile, url, self.told.append, sleep=self._sleep, **options)

    @asynccontextmanager
    async def hosting(self, profile=None, **options):
        self.told.clear()
        task = asyncio.create_task(self.host(profile, **options))
        try:
            await soon(lambda: self.told or task.done())
            assert not task.done(), task.exception()
            yield task
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    def request(self, path, body=None, token=TOKEN):
        headers, data = {"Authorization": f"Bearer {token}"}, body and msgspec.json.encode(body)
        return self.http.request(
            "POST" if body else "GET", self.url + path, data=data, headers=headers
        )

    async def __call__(self, path, body=None, status=200, token=TOKEN):
        async with self.request(path, body, token) as response:
            answer = await response.json()
        assert response.status == status, answer
        return answer if status == 200 else answer["error"]

    def say(self, text, status=200, *, to="helper", **more):
        """It is on its way before it is awaited."""
        body = {"text": text, "conversation": "talk", **more}
        return asyncio.create_task(self(f"/v1/profiles/{to}/messages", body, status))

    async def proof(self, wallet=None, agent=None, profile="helper", context=None, **changes):
        agent = (agent or self.helper.agent).hex()
        challenge = await self(p.CHALLENGES, p.Wish(agent, profile))
        said = p.Statement("gate", self.wire_url, agent, profile, MACHINE, challenge["nonce"])
        said = replace(said, **changes)
        keys = (await self.helper.client.signer(wallet or self.helper.wallet)).keys
        signature = keys.sign(said.encode(), context or p.signing_context(challenge["chain"]))
        return p.Proof(said, keys.public.encoded, signature)

    async def lease(self, *arguments, **options):
        """The token of a host that the test plays itself."""
        return (await self(p.PROOFS, await self.proof(*arguments, **options)))["token"]

    async def poll(self, token, status=200, holding=()):
        answer = await self(p.POLLS, {"holding": holding}, status, token)
        return answer["messages"] if status == 200 else answer

    def _clock(self):
        return self.now

    async def _sleep(self, _):
        await asyncio.sleep(0.01)
