"""A server on loopback, each of whose answers is held to its own OpenAPI description."""

import asyncio
import json
import re
from contextlib import AsyncExitStack, asynccontextmanager

import aiohttp
from jsonschema import Draft202012Validator
from msgspec.structs import replace

from sion.chat.chats import open_chats
from sion.memory.account import Member, change_account, with_new_token
from sion.profiles.runtimes import open_runtimes
from sion.profiles.store import Profiles
from sion.profiles.tokens import add_token
from sion.server.agents import open_agents
from sion.server.app import serving
from tests.model_servers import Answer

MACHINE = "the-machine's-own-token"
PAY = {"call": "ledger_pay", "input": {"to": "bob", "amount": "2", "purpose": "hosting"}}


def token_of(profile, may_decide=False):
    return add_token(profile, may_decide, 0)[1]


class Listener:
    """A model that says `Noted.` to everything, once `go` is set."""

    def __init__(self):
        self.go, self.asked = asyncio.Event(), asyncio.Event()
        self.go.set()

    async def answer(self, _):
        self.asked.set()
        await self.go.wait()
        return Answer("Noted.", input_tokens=90, output_tokens=7)

    @property
    def last_read(self):
        return json.dumps(self.server.requests[-1]["messages"])


class Served:
    extensions, description = (), None

    def __init__(self, profile):
        self.profile, self.token, self.warnings = profile, MACHINE, []

    async def __aenter__(self):
        async with AsyncExitStack() as stack:
            enter = stack.enter_async_context
            self.agents = await enter(open_agents(self.find_node, self.warnings.append))
            self.chats = await enter(open_chats(await enter(open_runtimes(self.find_node))))
            self.http = await enter(aiohttp.ClientSession())
            self._server = await enter(AsyncExitStack())
            self.url = await self._server.enter_async_context(
                serving(
                    self.agents,
                    self.chats,
                    "127.0.0.1",
                    0,
                    machine_token=MACHINE,
                    extensions=self.extensions,
                )
            )
            if self.description is None:
                type(self).description = await (await self.request("GET /v1/openapi.json")).json()
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    async def stop(self):
        await self._server.aclose()

    async def restart(self):
        await self.__aexit__()
        await self.__aenter__()

    def keep(self, model, name="helper", **settings):
        """A profile of the same agent."""
        settings = replace(self.profile.settings, models=(model,), **settings)
        Profiles().save(replace(self.profile, name=name, settings=settings), overwrite=True)

    def request(self, line, body=None, token=None, **options):
        method, path = line.split()
        headers = {"Authorization": f"Bearer {token or self.token}"} if token != "" else {}
        options = {"json": body, "headers": headers} | options
        return self.http.request(method, self.url + path, **options)

    async def __call__(self, line, body=None, status=200, **options):
        async with self.request(line, body, **options) as response:
            answer = await response.json()
        assert response.status == status, answer
        self._check(response, answer)
        return answer if status < 400 else answer["error"]

    async def say(self, text, conversation="talk", status=200, *, to="helper", token=None, **more):
        body = {"text": text, "conversation": conversation, **more}
        return await self(f"POST /v1/profiles/{to}/messages", body, status, token=token)

    @asynccontextmanager
    async def stream(self, text, conversation="talk"):
        body = {"text": text, "conversation": conversation, "stream": True}
        async with self.request("POST /v1/profiles/helper/messages", body) as response:
            assert (response.status, response.content_type) == (200, "text/event-stream")
            yield response

    def _check(self, response, answer):
        for template, operations in self.description["paths"].items():
            pattern = re.sub("{.*?}", "[^/]+", template.replace("{page}", ".+"))
            operation = operations.get(response.method.lower())
            if operation and re.fullmatch(pattern, response.url.path):
                listed = operation["responses"]
                content = listed[str(response.status) if response.ok else "default"]["content"]
                schema = content["application/json"].get("schema", {})
                root = schema | {"components": self.description["components"]}
                Draft202012Validator(root).validate(answer)
                return
        assert not response.ok, "its route is not described"

    async def find_node(self, profile):
        return profile.node


class Dana(Served):
    """A member at the server. A path is taken as a link on the helper's page would be."""

    def __init__(self, profile):
        super().__init__(profile)
        member, self.token = with_new_token(Member("dana"))
        self.account = change_account(lambda account: account.with_member(member)).id

    def request(self, line, *more, **options):
        method, path = line.split()
        if not path.startswith("/"):
            path = f"/v1/accounts/{self.account}/agents/{self.profile.agent}/{path}"
        return super().request(f"{method} {path}", *more, **options)

    async def texts(self, path):
        rows, _ = (await self(f"GET {path}")).values()
        return [row["text"] for row in rows]


async def events_of(response):
    """Each one's name and data."""
    found = re.findall(r"^event: (.*)\ndata: (.*)\n\n", await response.text(), re.MULTILINE)
    return [(name, json.loads(data)) for name, data in found]
