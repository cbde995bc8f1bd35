"""The HTTP server of `sion agent gateway`."""

import asyncio
import hmac
import re
import time
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from aiohttp import web
from msgspec import Struct

from sion.api import parameters
from sion.api.routing import Route, json_response
from sion.client import Client
from sion.errors import SionError
from sion.server import messages
from sion.server.access import bearer_of
from sion.server.gateway import protocol as p
from sion.server.gateway.gateway import Gateway
from sion.server.gateway.lines import Lease
from sion.server.gateway.names import Names
from sion.server.groups import Group, Site
from sion.server.message_routes import MESSAGES_ROUTE, PROFILE
from sion.server.metrics import Metrics
from sion.server.refusals import Refused
from sion.server.requests import BODY_BYTES_MAX, body_of, decoded
from sion.server.streams import EventStream
from sion.store.files import locked, sion_home

ADDRESS_DEFAULT = "127.0.0.1:8793"
TOKEN_VARIABLE = "SION_GATEWAY_TOKEN"

T = TypeVar("T")

_LEASE = web.RequestKey("lease", Lease)
_NUMBER = parameters.number("number", "A delivery's.")


@dataclass(frozen=True)
class Options:
    name: str
    token: str = field(repr=False)
    """The callers'."""
    pins: Mapping[str, str] = field(default_factory=dict)
    """Agents by their profiles' names."""
    pinned_only: bool = False
    urls: Collection[str] = ()
    clock: Callable[[], float] = time.monotonic


class Hosted(Struct):
    profile: str
    agent: str
    connected: bool


class HostedList(Struct):
    profiles: list[Hosted]


_LIST = Route("GET", "/v1/profiles", "list_profiles", "The profiles, and their agents", HostedList)
_CHALLENGE = Route("POST", p.CHALLENGES, "challenge", "What a host signs", p.Challenge, body=p.Wish)
_PROVE = Route("POST", p.PROOFS, "prove", "Win a profile's route", p.Grant, body=p.Proof)
_POLL = Route("POST", p.POLLS, "poll", "Wait for messages", p.Deliveries, body=p.Poll)
_REPORT = Route("POST", p.REPORTS, "report", "Answer a message", p.Taken, (_NUMBER,), p.Report)


@asynccontextmanager
async def serving_gateway(
    client: Client, options: Options, host: str, port: int
) -> AsyncIterator[str]:
    """Gives its URL. Port 0 takes any free port."""
    if not re.match(p.NAME_PATTERN, name := options.name.strip().lower()):
        raise SionError(
            f"{options.name[:80]!r} cannot name a gateway; use letters, digits, dots and hyphens"
        )
    chain = (await client.light.header()).header.chain_id.hex()
    folder = sion_home() / "gateways" / name
    with ExitStack() as stack:
        await asyncio.to_thread(stack.enter_context, locked(folder / "lock", wait=False))
        path = folder / f"{chain}.json"
        names = await asyncio.to_thread(Names, path, options.pins, pinned_only=options.pinned_only)
        gateway = Gateway(name, client, chain, names, options.urls, options.clock)
        routes = _Routes(gateway, options.token)
        groups = [
            Group([(MESSAGES_ROUTE, routes.send), (_LIST, routes.list)], routes.callers),
            Group([(_CHALLENGE, routes.challenge), (_PROVE, routes.prove)], None),
            Group([(_POLL, routes.poll), (_REPORT, routes.report)], routes.hosts),
        ]
        site = Site("sion gateway", groups, routes.callers, Metrics())
        async with site.serving(host, port, routes.close) as url:
            yield url


class _Routes:
    def __init__(self, gateway: Gateway, token: str) -> None:
        self._gateway, self._token = gateway, token.encode()

    async def callers(self, request: web.Request) -> None:
        if not hmac.compare_digest(bearer_of(request).encode(errors="replace"), self._token):
            raise Refused(401, f"that is not this gateway's token, its {TOKEN_VARIABLE}")

    async def hosts(self, request: web.Request) -> None:
        request[_LEASE] = self._gateway.lease_of(bearer_of(request))

    async def close(self) -> None:
        for line in self._gateway.lines.values():
            line.close()

    async def list(self, _: web.Request) -> web.Response:
        agents, lines = self._gateway.names.agents(), sorted(self._gateway.lines.items())
        hosted = [Hosted(name, agents[name], line.is_connected) for name, line in lines]
        return json_response(HostedList(hosted))

    async def send(self, request: web.Request) -> web.StreamResponse:
        if not (line := self._gateway.lines.get(PROFILE.required(request).lower())):
            raise Refused(404, "no host has that profile; `sion agent host` connects one")
        body = await body_of(request, messages.MESSAGE_BYTES_MAX)
        message, stream = await asyncio.to_thread(messages.parse_message, body), EventStream()
        await line.admit(message.text, len(body))
        delivery = p.Delivery(next(self._gateway.numbers), message)
        if not message.stream:
            parcel = line.add(delivery, len(body), lambda data, name: None)
            return json_response(await line.answer_to(parcel))
        parcel = line.add(delivery, len(body), stream.send)

        async def answer() -> None:
            try:
                stream.send(await line.answer_to(parcel), "done")
                stream.end()
            except Refused as refused:
                stream.send(messages.error_event(refused), "error")
                stream.end(refused)

        # Its message goes on its way even if the caller leaves.
        response, _ = await asyncio.gather(stream.respond(request), answer())
        return response

    async def challenge(self, request: web.Request) -> web.Response:
        return json_response(self._gateway.challenge(await _read(request, p.Wish)))

    async def prove(self, request: web.Request) -> web.Response:
        host, port, *_ = request.get_extra_info("sockname", ("0.0.0.0", 0))
        return json_response(await self._gateway.grant(await _read(request, p.Proof), (host, port)))

    async def poll(self, request: web.Request) -> web.Response:
        lease, poll = request[_LEASE], await _read(request, p.Poll)

        def is_open() -> bool:
            return bool(request.transport and not request.transport.is_closing())

        return json_response(p.Deliveries(await lease.line.poll(lease, poll.holding, is_open)))

    async def report(self, request: web.Request) -> web.Response:
        lease = request[_LEASE]
        parcel = lease.line.held_by(lease, _NUMBER.required(request))
        parcel.take(await _read(request, p.Report, p.TRANSFER_BYTES_MAX), self._gateway.clock())
        return json_response(p.Taken())


async def _read(request: web.Request, kind: type[T], bytes_max: int = BODY_BYTES_MAX) -> T:
    return await asyncio.to_thread(decoded, await body_of(request, bytes_max), kind)
