"""A proxy before a real node, and the ways in which a cluster's node fails."""

import asyncio
import json

from aiohttp import web


class Door:
    """`fault` answers the requests whose path starts with `at`. By default that spares genesis."""

    def __init__(self):
        self.fault, self.at = None, ""
        self.requests, self.bodies = [], []
        self.released = asyncio.Event()

    def fail(self, fault, at=""):
        self.fault, self.at = fault, at

    def asked(self, path):
        return [dict(each.query) for each in self.requests if each.path.startswith(path)]

    async def interfere(self, request, forward):
        self.requests.append(request.rel_url)
        if request.method == "POST":
            self.bodies.append(await request.read())
        meant = request.path.startswith(self.at) if self.at else request.path != "/v1/genesis"
        return await (self.fault(request, forward) if self.fault and meant else forward())

    async def paused(self, request, forward):
        await self.released.wait()
        return await forward()


def problem(status, error="no quorum", **fields):
    async def answer(request, forward):
        return web.json_response({"error": error, **fields}, status=status)

    return answer


NO_QUORUM = problem(503, untaken=True)


async def losing_the_request(request, forward):
    request.transport.close()
    return web.Response()


async def losing_the_answer(request, forward):
    await forward()
    return await losing_the_request(request, forward)


def times(count, fault):
    left = iter(range(count))

    async def answer(request, forward):
        return await (forward() if next(left, None) is None else fault(request, forward))

    return answer


def saying(**fields):
    async def answer(request, forward):
        return web.json_response(json.loads((await forward()).body) | fields)

    return answer
