"""The cards' routes, and JSON-RPC's."""

import asyncio
import codecs
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
from aiohttp import web
from msgspec import Struct
from msgspec.structs import replace

from sion.api.routing import Route, json_response
from sion.errors import SionError
from sion.profiles.store import Profile, ProfileError, Profiles, checked_name
from sion.server.a2a.cards import extended_card, public_card
from sion.server.a2a.dialects import OLD, Dialect, Method, dialect_of, no_push, read_params
from sion.server.a2a.errors import Code, RpcError
from sion.server.a2a.model import Configuration, Listing, Naming, Task, Update
from sion.server.a2a.progress import Progress, status_update
from sion.server.a2a.store import Shelf, TaskStore
from sion.server.a2a.tasks import Tasks, ending_of
from sion.server.access import CALLER, Access, Caller
from sion.server.groups import Group
from sion.server.message_routes import PROFILE
from sion.server.messages import MESSAGE_BYTES_MAX
from sion.server.refusals import Refused, refusal_of
from sion.server.requests import body_of
from sion.server.streams import EventStream
from sion.server.turns import Turns
from sion.store.files import locked, sion_home
from sion.text import clipped

OFFER_SECONDS_MAX = 5

_VERSION = "A2A-Version"
_CARD = "/.well-known/agent-card.json"
_OWN = "/v1/a2a"
_NAMED = "/v1/profiles/{profile}"
_JSON = "application/json"
_TEXT_MODES = {"text", "text/plain", "text/markdown", "text/*", "*/*"}


class RpcRequest(Struct):
    jsonrpc: Literal["2.0"]
    id: str | int | float | None
    method: str
    params: dict[str, Any] | None = None


class RpcProblem(Struct):
    """`error` is JSON-RPC's error object if the body is no request, and else a text."""

    error: str | dict[str, Any]


@dataclass
class _Call:
    """What is known of a request so far, for answering it."""

    id: object = None
    dialect: Dialect = OLD

    def result(self, result: object) -> dict[str, object]:
        return {"jsonrpc": "2.0", "id": self.id, "result": result}

    def error(self, error: RpcError) -> dict[str, object]:
        problem: dict[str, object] = {"code": error.code, "message": str(error)}
        if self.dialect is not OLD:
            kind = {"@type": "type.googleapis.com/google.rpc.ErrorInfo"}
            problem["data"] = [kind | {"reason": error.code.name, "domain": "a2a-protocol.org"}]
        return {"jsonrpc": "2.0", "id": self.id, "error": problem}


@asynccontextmanager
async def a2a_routes(turns: Turns, access: Access) -> AsyncIterator[Sequence[Group]]:
    folder = sion_home() / "a2a"
    with ExitStack() as stack:
        await asyncio.to_thread(stack.enter_context, locked(folder / "lock", wait=False))
        store = await asyncio.to_thread(TaskStore, folder)
        stack.callback(store.close)
        rpc = _Rpc(tasks := Tasks(turns, store), turns).answer
        stream: dict[str, Any] = {
            "body": RpcRequest,
            "events": "A JSON-RPC response in each.",
            "problem": RpcProblem,
        }
        named = (PROFILE,)
        cards = [
            Route("GET", _CARD, "a2a_card", "The A2A card", _JSON),
            Route("GET", _NAMED + _CARD, "a2a_profile_card", "A profile's A2A card", _JSON, named),
        ]
        calls = [
            Route("POST", _OWN, "a2a", "A2A with the token's profile", _JSON, **stream),
            Route("POST", f"{_NAMED}/a2a", "a2a_profile", "A2A", _JSON, named, **stream),
        ]
        try:
            await tasks.resume()
            yield [
                Group([(route, _card) for route in cards], None),
                Group([(route, rpc) for route in calls], access.talkers),
            ]
        finally:
            await turns.close()


async def _card(request: web.Request) -> web.Response:
    try:
        name = PROFILE.optional(request) if request.match_info else None
        path = f"{_NAMED.format(profile=checked_name(name))}/a2a" if name else _OWN
    except ProfileError as error:
        raise Refused(404, str(error)) from None
    return json_response(public_card(_origin(request) + path))


class _Rpc:
    def __init__(self, tasks: Tasks, turns: Turns) -> None:
        self._tasks, self._runtimes = tasks, turns.chats.runtimes

    async def answer(self, request: web.Request) -> web.StreamResponse:
        profile, call = await _profile_of(request), _Call()
        body = await body_of(request, MESSAGE_BYTES_MAX)
        try:
            asked = await asyncio.to_thread(_parse, body, call)
            call.dialect = dialect_of(
                request.headers.get(_VERSION, request.query.get(_VERSION, ""))
            )
            method = call.dialect.method(asked.method)
            result = await self._dispatch(request, profile, call, method, asked.params or {})
        except RpcError as error:
            is_malformed = error.code in (Code.PARSE_ERROR, Code.INVALID_REQUEST)
            return json_response(call.error(error), 400 if is_malformed else 200)
        except Exception as error:
            refused = refusal_of(error, is_insider=request[CALLER].is_insider)
            if refused.status != 500:
                raise refused from None
            return json_response(call.error(RpcError(Code.INTERNAL_ERROR, str(refused))))
        if isinstance(result, web.StreamResponse):
            return result
        return json_response(await asyncio.to_thread(msgspec.json.encode, call.result(result)))

    async def _dispatch(
        self, request: web.Request, profile: Profile, call: _Call, method: Method, params: Any
    ) -> object:
        shelf, tasks, dialect = Shelf(profile.name, profile.agent), self._tasks, call.dialect
        if method is Method.CARD:
            url = _origin(request) + request.rel_url.raw_path
            return extended_card(url, profile, await self._offer_of(profile))
        if method is Method.LIST:
            wanted = read_params(params, Listing)
            page = await asyncio.to_thread(tasks.store.page, shelf, wanted)
            shown = [_shown(each, wanted.history_length) for each in page.tasks]
            bare = [replace(each, artifacts=()) for each in shown]
            return replace(page, tasks=shown if wanted.include_artifacts else bare)
        if method in (Method.SEND, Method.STREAM):
            sending = dialect.sending(params)
            wishes = _checked(sending.configuration or Configuration())
            found = await tasks.take(shelf, request[CALLER].speaker, sending.message)
            if method is Method.STREAM:
                return await _stream(request, call, found, wishes.history_length)
            if isinstance(found, Progress) and not wishes.return_immediately:
                found = await ending_of(found)
            return dialect.update(_shown(found, wishes.history_length))
        named = read_params(params, Naming)
        if method is Method.CANCEL:
            return dialect.task(await tasks.cancel(shelf, named.id))
        found = await tasks.look_up(shelf, named.id)
        if method is Method.GET:
            return dialect.task(_shown(found, named.history_length))
        if isinstance(found, Task) and found.status.state.is_terminal:
            state = found.status.state.label
            raise RpcError(Code.UNSUPPORTED_OPERATION, f"that task is {state}; get it instead")
        return await _stream(request, call, found, None)

    async def _offer_of(self, profile: Profile) -> str:
        """Nothing while its node is away."""
        with suppress(SionError, TimeoutError):
            async with asyncio.timeout(OFFER_SECONDS_MAX):
                return (await (await self._runtimes.of(profile)).client.agent(profile.agent)).card
        return ""


async def _stream(
    request: web.Request, call: _Call, found: Task | Progress, history_length: int | None
) -> web.StreamResponse:
    stream = EventStream()

    def send(update: Update) -> None:
        stream.send(call.result(call.dialect.update(update)))

    send(_shown(found, history_length))
    if isinstance(found, Task):
        send(status_update(found))
        stream.end()
        return await stream.respond(request)

    async def end_with(progress: Progress) -> None:
        try:
            await ending_of(progress)
        except Exception as error:
            stream.send(call.error(RpcError(Code.INTERNAL_ERROR, str(refusal_of(error)))))
        stream.end()

    found.subscribers.add(send)
    ending = asyncio.create_task(end_with(found))
    try:
        return await stream.respond(request)
    finally:
        found.subscribers.discard(send)
        ending.cancel()


async def _profile_of(request: web.Request) -> Profile:
    caller: Caller = request[CALLER]
    if request.match_info:
        return await caller.load(PROFILE.required(request))
    if name := caller.profile or await asyncio.to_thread(Profiles().default_name):
        return await caller.load(name)
    raise Refused(404, "there is no default profile; name one, as in /v1/profiles/NAME/a2a")


def _parse(body: bytes, call: _Call) -> RpcRequest:
    try:
        fields = msgspec.json.decode(body.removeprefix(codecs.BOM_UTF8))
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        cause = clipped(str(error), 200)
        raise RpcError(Code.PARSE_ERROR, f"the body must be JSON in UTF-8: {cause}") from None
    if isinstance(fields, dict) and type(fields.get("id")) in (str, int, float):
        call.id = fields["id"]
    try:
        return msgspec.convert(fields, RpcRequest)
    except msgspec.ValidationError as error:
        cause = clipped(str(error), 200)
        raise RpcError(Code.INVALID_REQUEST, f"send one JSON-RPC 2.0 request: {cause}") from None


def _checked(wishes: Configuration) -> Configuration:
    if wishes.task_push_notification_config is not None:
        raise no_push()
    modes = {each.partition(";")[0].strip().lower() for each in wishes.accepted_output_modes or ()}
    if modes and not modes & _TEXT_MODES:
        raise RpcError(Code.CONTENT_TYPE_NOT_SUPPORTED, "it answers in text; accept text/plain")
    return wishes


def _shown(found: Task | Progress, history_length: int | None) -> Task:
    task = found.snapshot() if isinstance(found, Progress) else found
    if history_length is None:
        return task
    return replace(task, history=task.history[-history_length:] if history_length else ())


def _origin(request: web.Request) -> str:
    """As the client reached it, which may be through a proxy."""
    is_secure = request.headers.get("X-Forwarded-Proto", "").strip().lower() == "https"
    return f"{'https' if is_secure else 'http'}://{request.host}"
