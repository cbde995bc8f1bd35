"""The HTTP server of `sion agent serve`: its routes put together, and errors as statuses."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from sion.api.routing import json_response
from sion.client import NodeError
from sion.errors import SionError
from sion.listening import served
from sion.memory.access import ReadOnly
from sion.memory.curation import Deleted, Invalid
from sion.memory.handbook import NoPage
from sion.memory.record import NoEntry
from sion.server.agents import Agents, NoAgent
from sion.server.members import NoMember, members_only
from sion.server.memory_routes import MemoryRoutes
from sion.server.requests import BODY_BYTES_MAX

ADDRESS_DEFAULT = "127.0.0.1:8790"
SHUTDOWN_SECONDS = 5

_STATUSES = (
    (Invalid, 400),
    (NoMember, 401),
    ((NoAgent, NoEntry, NoPage), 404),
    ((ReadOnly, Deleted), 409),
    (NodeError, 503),
)

log = logging.getLogger(__name__)


class _WithoutRequests(logging.Filter):
    """aiohttp quotes the line of a request that it cannot parse, which may hold a token."""

    def filter(self, record: logging.LogRecord) -> bool:
        error = record.exc_info[1] if record.exc_info else None
        return not isinstance(error, HttpProcessingError | web.RequestPayloadError)


_WITHOUT_REQUESTS = _WithoutRequests()


@asynccontextmanager
async def serving(agents: Agents, host: str, port: int) -> AsyncIterator[str]:
    """Gives its URL. Port 0 takes any free port."""
    app = web.Application(middlewares=[_errors, members_only], client_max_size=BODY_BYTES_MAX)
    MemoryRoutes(agents).mount(app)
    log.addFilter(_WITHOUT_REQUESTS)
    runner = web.AppRunner(app, access_log=None, logger=log, shutdown_timeout=SHUTDOWN_SECONDS)
    async with served(runner, host, port) as url:
        yield url


@web.middleware
async def _errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    headers = {}
    try:
        return await handler(request)
    except web.HTTPRequestEntityTooLarge:
        status, message = 413, f"a request's body is at most {BODY_BYTES_MAX} bytes"
    except web.HTTPMethodNotAllowed as error:
        headers["Allow"] = ", ".join(sorted(error.allowed_methods))
        status, message = 405, f"this route takes only {headers['Allow']}"
    except web.HTTPNotFound:
        status, message = 404, "there is no such route"
    except SionError as error:
        status = next((status for kind, status in _STATUSES if isinstance(error, kind)), 500)
        message = str(error)
    if status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    response = json_response({"error": message}, status)
    response.headers.update(headers)
    return response
