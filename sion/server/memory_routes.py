"""The routes under /v1/accounts: agents, events, the handbook, and each agent's entries."""

import asyncio
import time
from functools import partial

from aiohttp import web

from sion.api.routing import json_response
from sion.memory import curation, handbook, views
from sion.memory.atoms import Origin
from sion.memory.entries import Entry, Journal, Objective, Reverie, Task, Todo
from sion.memory.views import Listing
from sion.profiles.store import Profile
from sion.server.agents import Act, Agents, NoAgent, find_profile
from sion.server.members import ACCOUNT, MEMBER
from sion.server.requests import json_object, list_query

ACCOUNT_PATH = "/v1/accounts/{account_id}"
AGENT_PATH = ACCOUNT_PATH + "/agents/{agent_user_id}"
COLLECTIONS: dict[type[Entry], str] = {
    Reverie: "reveries",
    Journal: "journals",
    Task: "tasks",
    Todo: "todos",
    Objective: "objectives",
}


class MemoryRoutes:
    def __init__(self, agents: Agents) -> None:
        self._agents = agents

    def mount(self, application: web.Application) -> None:
        routes = [
            web.get(f"{ACCOUNT_PATH}/agents", self._overview),
            web.get(f"{ACCOUNT_PATH}/events", self._events),
            web.get(f"{ACCOUNT_PATH}/handbook/{{page:.+}}", self._page),
            web.get(AGENT_PATH, self._agent),
            web.get(f"{AGENT_PATH}/handbook", self._role),
            web.get(f"{AGENT_PATH}/dreams", self._dreams),
        ]
        for kind, name in COLLECTIONS.items():
            many, one = f"{AGENT_PATH}/{name}", f"{AGENT_PATH}/{name}/{{id}}"
            routes += [
                web.get(many, partial(self._list, kind)),
                *[web.post(many, self._add_objective)] * (kind is Objective),
                web.get(one, partial(self._show, kind)),
                web.patch(one, partial(self._patch, kind)),
                web.delete(one, partial(self._change, kind, curation.delete)),
                web.get(f"{one}/revisions", partial(self._revisions, kind)),
            ]
        application.add_routes(routes)

    async def _overview(self, request: web.Request) -> web.Response:
        _check_account(request)
        return _listed("agents", await self._agents.overview(list_query(request)))

    async def _events(self, request: web.Request) -> web.Response:
        _check_account(request)
        return _listed("events", await self._agents.events(list_query(request)))

    async def _page(self, request: web.Request) -> web.Response:
        _check_account(request)
        page = await asyncio.to_thread(handbook.read_page, request.match_info["page"])
        return json_response(page._asdict())

    async def _agent(self, request: web.Request) -> web.Response:
        return json_response(await self._agents.describe(await _profile(request)))

    async def _role(self, request: web.Request) -> web.Response:
        profile = await _profile(request)
        role = await asyncio.to_thread(handbook.role_of, profile.name, profile.settings.workspace)
        pages = [page._asdict() for page in role.pages]
        return json_response({"pages": pages, "faults": role.faults})

    async def _dreams(self, request: web.Request) -> web.Response:
        profile, lister = await _profile(request), partial(views.dreams, query=list_query(request))
        return _listed("dreams", await self._agents.listing(profile, lister))

    async def _list(self, kind: type[Entry], request: web.Request) -> web.Response:
        profile, query = await _profile(request), list_query(request, views.FILTERS[kind])
        listing = await self._agents.listing(profile, lambda c: views.entries(c, kind, query))
        return _listed(COLLECTIONS[kind], listing)

    async def _show(self, kind: type[Entry], request: web.Request) -> web.Response:
        profile, name = await _profile(request), request.match_info["id"]
        return json_response(await self._agents.read(profile, kind, name, views.entry))

    async def _revisions(self, kind: type[Entry], request: web.Request) -> web.Response:
        profile, name = await _profile(request), request.match_info["id"]
        view = partial(views.revisions, query=list_query(request))
        return _listed("revisions", await self._agents.read(profile, kind, name, view))

    async def _add_objective(self, request: web.Request) -> web.Response:
        profile = await _profile(request)
        changes = await asyncio.to_thread(curation.checked, Objective, await json_object(request))
        return json_response(await self._agents.add_objective(profile, changes, _by(request)), 201)

    async def _patch(self, kind: type[Entry], request: web.Request) -> web.Response:
        await _profile(request)  # a wrong path outranks a wrong body
        changes = await asyncio.to_thread(curation.checked, kind, await json_object(request))
        return await self._change(kind, partial(curation.change, changes=changes), request)

    async def _change(self, kind: type[Entry], act: Act, request: web.Request) -> web.Response:
        profile, name = await _profile(request), request.match_info["id"]
        return json_response(await self._agents.change(profile, kind, name, act, _by(request)))


def _check_account(request: web.Request) -> None:
    if request.match_info["account_id"].lower() != request[ACCOUNT].id:
        raise NoAgent(f"there is no such account here; yours is {request[ACCOUNT].id}")


async def _profile(request: web.Request) -> Profile:
    _check_account(request)
    return await asyncio.to_thread(find_profile, request.match_info["agent_user_id"])


def _by(request: web.Request) -> Origin:
    return Origin(request[MEMBER].title, time.time())


def _listed(name: str, listing: Listing) -> web.Response:
    return json_response({name: listing.rows, "next_cursor": listing.next_cursor})
