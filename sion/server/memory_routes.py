"""The routes under /v1/accounts: agents, events, the handbook, and each agent's entries."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from sion.api import parameters as p
from sion.api.routing import Route, json_response
from sion.memory import curation, handbook, views
from sion.memory.account import load_account
from sion.memory.atoms import Origin
from sion.memory.entries import Entry, Journal, Objective, Reverie, Task, Todo
from sion.memory.views import Listing
from sion.profiles.store import Profile
from sion.server import memory_shapes as shapes
from sion.server.access import CALLER, Access
from sion.server.agents import Act, Agents, NoAgent, find_profile
from sion.server.groups import Group
from sion.server.memory_shapes import list_shape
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

_PAGE_PATH = ACCOUNT_PATH + "/handbook/{page:.+}"
_IN_PATHS = (
    p.text("account_id", "As `sion account show` prints it."),
    p.text("agent_user_id", "An agent's whole id, or a profile's name."),
    p.text("id", "Such as journal-12, or 12."),
    p.text("page", "Such as roles/assistant.md."),
)
_IN_QUERIES: tuple[p.Parameter[Any], ...] = (
    p.flag("deleted", "Only the deleted ones."),
    p.flag("open", "Only the open ones."),
    p.flag("history", "The superseded and deleted ones too."),
    p.text("section", "That section, and those below it."),
    p.number("limit", f"{views.ROWS_DEFAULT} by default.", 1, views.ROWS_MAX),
    p.number("cursor", "The `next_cursor` of the page before.", 0, views.CURSOR_MAX),
)


class MemoryRoutes:
    def __init__(self, agents: Agents) -> None:
        self._agents = agents

    def group(self, access: Access) -> Group:
        agents, events = list_shape("agents", shapes.AGENT), list_shape("events", shapes.FINDING)
        dreams = list_shape("dreams", shapes.DREAM)
        routes: list[tuple[Route, Handler]] = [
            (_list_route(f"{ACCOUNT_PATH}/agents", "agents", agents), self._overview),
            (_list_route(f"{ACCOUNT_PATH}/events", "events", events), self._events),
            (_list_route(f"{AGENT_PATH}/dreams", "dreams", dreams), self._dreams),
            (_route("GET", _PAGE_PATH, "show a handbook page", shapes.PAGE), self._page),
            (_route("GET", AGENT_PATH, "show an agent", shapes.AGENT), self._agent),
            (_route("GET", f"{AGENT_PATH}/handbook", "show a role", shapes.ROLE), self._role),
        ]
        revisions = list_shape("revisions", shapes.REVISION)
        for kind in COLLECTIONS:
            routes += self._entry_routes(kind, revisions)
        return Group(routes, access.members)

    def _entry_routes(self, kind: type[Entry], revisions: type) -> Iterator[tuple[Route, Handler]]:
        plural, name = COLLECTIONS[kind], kind.KIND
        many, one = f"{AGENT_PATH}/{plural}", f"{AGENT_PATH}/{plural}/{{id}}"
        entry, changes = shapes.entry_shape(kind), shapes.changes_shape(kind)
        listing = _list_route(many, plural, list_shape(plural, entry), views.FILTERS[kind])
        yield listing, partial(self._list, kind)
        if kind is Objective:
            adding = _route("POST", many, "add an objective", entry, changes)
            yield replace(adding, status=201), self._add_objective
        yield _route("GET", one, f"show one {name}", entry), partial(self._show, kind)
        yield _route("PATCH", one, f"change one {name}", entry, changes), partial(self._patch, kind)
        deleting = _route("DELETE", one, f"delete one {name}", entry)
        yield deleting, partial(self._change, kind, curation.delete)
        history = _list_route(f"{one}/revisions", f"{name} revisions", revisions)
        yield history, partial(self._revisions, kind)

    async def _overview(self, request: web.Request) -> web.Response:
        await _check_account(request)
        return _listed("agents", await self._agents.overview(list_query(request)))

    async def _events(self, request: web.Request) -> web.Response:
        await _check_account(request)
        return _listed("events", await self._agents.events(list_query(request)))

    async def _page(self, request: web.Request) -> web.Response:
        await _check_account(request)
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


def _route(method: str, path: str, does: str, answer: type, body: type | None = None) -> Route:
    named = tuple(each for each in _IN_PATHS if f"{{{each.name}" in path)
    return Route(method, path, does.replace(" ", "_"), does.capitalize(), answer, named, body)


def _list_route(path: str, what: str, answer: type, filters: Sequence[str] = ()) -> Route:
    route = _route("GET", path, f"list {what}", answer)
    query = (each for each in _IN_QUERIES if each.name in (*filters, "limit", "cursor"))
    return replace(route, parameters=(*route.parameters, *query))


async def _check_account(request: web.Request) -> None:
    account = await asyncio.to_thread(load_account)
    if request.match_info["account_id"].lower() != account.id:
        raise NoAgent(f"there is no such account here; yours is {account.id}")


async def _profile(request: web.Request) -> Profile:
    await _check_account(request)
    return await asyncio.to_thread(find_profile, request.match_info["agent_user_id"])


def _by(request: web.Request) -> Origin:
    return Origin(request[CALLER].speaker.by, time.time())


def _listed(name: str, listing: Listing) -> web.Response:
    return json_response({name: listing.rows, "next_cursor": listing.next_cursor})
