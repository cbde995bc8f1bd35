"""ntfy's own server. A proxy gives the rate limit, which the server has only for a whole host."""

import asyncio
import json
import re
import secrets
from contextlib import asynccontextmanager
from functools import cache, partial

import aiohttp

from tests.channels.programs import Limit, Passage, Program, Proxy
from tests.channels.rigs import Post, Rig

TOKENS = {"agent": "tk_" + "a" * 29, "dana": "tk_" + "d" * 29}

_NO_PASSWORD = "$2a$10$" + "." * 53
_TOO_MANY = b'{"code":42901,"http":429,"error":"limit reached: too many requests"}'


@cache
def server():
    program = Program("ntfy")
    settings = {
        "listen-http": f"127.0.0.1:{program.port}",
        "base-url": f"http://127.0.0.1:{program.port}",
        "cache-file": "cache.db",
        "cache-startup-queries": "pragma synchronous = off",
        "attachment-cache-dir": "files",
        "auth-file": "auth.db",
        "auth-startup-queries": "pragma synchronous = off",
        "auth-default-access": "deny-all",
        "auth-users": [f"{name}:{_NO_PASSWORD}:user" for name in TOKENS],
        "auth-tokens": [f"{name}:{token}" for name, token in TOKENS.items()],
        "auth-access": [*(f"{name}:chat-*:rw" for name in TOKENS), "*:open-*:rw"],
        "visitor-request-limit-burst": 1_000_000,
        "visitor-request-limit-exempt-hosts": "127.0.0.1",
    }
    (program.folder / "server.yml").write_text(json.dumps(settings))
    # It forwards each message in a goroutine of its own, and on several threads those overtake.
    program.start("serve", "--config", "server.yml", GOMAXPROCS="1")
    return program


class _Passage(Passage):
    def __init__(self, rig, *ends):
        super().__init__(*ends)
        self._rig, self.is_stream = rig, False

    def from_client(self, data):
        self.is_stream = b"/json HTTP" in data
        if data.startswith((b"POST /", b"PUT /")) and self._rig.limit.refuses():
            head = b"HTTP/1.1 429 Too Many Requests\r\nConnection: close\r\nContent-Length: %d"
            self.client.write(head % len(_TOO_MANY) + b"\r\n\r\n" + _TOO_MANY)
            self.is_frozen = True
            return
        if self._rig.repeats and data.startswith(b"GET /"):
            data = re.sub(rb"since=\w+", b"since=all", data)
        self.server.write(data)


class NtfyRig(Rig):
    direct = handle = None

    def __init__(self, session, url):
        self.chat, self.url, self.repeats = f"chat-{secrets.token_hex(8)}", url, False
        self.limit, self._session = Limit(self.time.clock), session

    async def publish(self, content, topic=None, **query):
        url = f"{self.url}/{topic or self.chat}"
        async with self._session.put(url, data=content, params=query) as response:
            return await response.json()

    async def events(self):
        async with self._session.get(f"{self.url}/{self.chat}/json?poll=1") as response:
            return list(map(json.loads, (await response.read()).splitlines()))

    async def say(self, text, *, direct=False, addressed=True, thread="", file=None):
        if file:
            await self.publish(file[1], filename=file[0], message=text)
        else:
            await self.publish(text)

    async def say_as_bot(self, text):
        await self.publish(text, tags="robot,backup")

    async def say_as_agent(self, text):
        await self.publish(text, tags="sion", title="By another way")

    async def posts(self, *, direct=False):
        posts = []
        for event in await self.events():
            if event.get("tags") == ["robot", "sion"]:
                if file := event.get("attachment"):
                    async with self._session.get(file["url"]) as response:
                        file = file["name"], await response.read()
                posts.append(Post(event["message"], "", event.get("priority", 3) > 3, file))
        return posts

    async def begin_thread(self):
        return ""

    async def redeliver(self):
        self.repeats = True

    async def throttle(self, seconds, *, after=0):
        self.limit.order(seconds, after)

    async def drop(self):
        self.proxy.cut()

    def with_wrong_credential(self):
        return self.environment | {"NTFY_TOKEN": "tk_" + "x" * 29}


@asynccontextmanager
async def open_rig(tmp_path_factory):
    port = (await asyncio.to_thread(server)).port
    headers = {"Authorization": f"Bearer {TOKENS['dana']}"}
    async with aiohttp.ClientSession(headers=headers, raise_for_status=True) as session:
        rig = NtfyRig(session, f"http://127.0.0.1:{port}")
        async with Proxy(port, partial(_Passage, rig)) as rig.proxy:
            url = f"http://127.0.0.1:{rig.proxy.port}"
            rig.environment = {"NTFY_URL": url, "NTFY_TOKEN": TOKENS["agent"]}
            yield rig
