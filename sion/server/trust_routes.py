"""The trust routes, answered through the node of this machine's main profile."""

import asyncio
from functools import partial

from aiohttp import web

from sion.api.routing import Route, json_response
from sion.profiles.store import Profile, Profiles
from sion.server.agents import Agents
from sion.server.groups import Group
from sion.server.refusals import Refused
from sion.trust.routes import TRUST_ROUTES, TrustApi


def trust_routes(agents: Agents) -> Group:
    async def answer(route: Route, request: web.Request) -> web.Response:
        client = await agents.client_of(await asyncio.to_thread(_main_profile))
        return json_response(await getattr(TrustApi(client.trust_reader()), route.name)(request))

    return Group([(route, partial(answer, route)) for route in TRUST_ROUTES], None)


def _main_profile() -> Profile:
    profiles = Profiles()
    if (name := profiles.default_name() or min(profiles.names(), default=None)) is None:
        raise Refused(503, "this server has no profile yet, and so no chain to tell of")
    return profiles.load(name)
