"""Between the agent and Synapse, for the faults that a healthy server does not show."""

import math

from aiohttp import web
from yarl import URL


class Proxy:
    def __init__(self, session, target, clock):
        self.accepted = []
        """The paths of the requests that Synapse has carried out."""
        self.answers = {}
        """By a part of a path: what gives the answer in Synapse's place."""
        self.since = None
        """Replaces the token of the next sync that goes on from one."""
        self.posts_left, self.pause_seconds, self._paused_until = None, 0, 0
        self._session, self._target, self._clock = session, target, clock
        self._open = set()

    def drop(self):
        for transport in self._open:
            transport.abort()

    async def handle(self, request):
        body = await request.content.read()
        for part, answer in self.answers.items():
            if part in request.path:
                return answer(request)
        if "/send/m.room.message/" in request.path and (wait_seconds := self._wait_seconds()):
            refusal = {"errcode": "M_LIMIT_EXCEEDED", "error": "Too Many Requests"}
            headers = {"Retry-After": str(math.ceil(wait_seconds))}
            return web.json_response(refusal, status=429, headers=headers)
        url = URL(self._target + request.raw_path, encoded=True)
        if self.since and "since" in url.query:
            url, self.since = url.update_query(since=self.since), None
        names = ("Authorization", "Content-Type")
        headers = {name: request.headers[name] for name in names if name in request.headers}
        self._open.add(transport := request.transport)
        try:
            async with self._session.request(
                request.method, url, data=body, headers=headers
            ) as got:
                content = await got.read()
                self.accepted += [request.path] * got.ok
                return web.Response(body=content, status=got.status, content_type=got.content_type)
        finally:
            self._open.discard(transport)

    def _wait_seconds(self):
        if self.posts_left == 0:
            self.posts_left, self._paused_until = None, self._clock() + self.pause_seconds
        elif self.posts_left:
            self.posts_left -= 1
        return max(0, self._paused_until - self._clock())
