"""How a node's routes answer when they cannot do what was asked."""

import logging

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from sion import api
from sion.api.parameters import BadRequest
from sion.api.routing import json_response
from sion.errors import SionError
from sion.listening import with_allow
from sion.node.base import Node
from sion.node.queries import Ambiguous, NotFound
from sion.node.sequencer import Busy, Unavailable

_STATUSES = {BadRequest: 400, Ambiguous: 400, NotFound: 404, Busy: 429}

log = logging.getLogger(__name__)


def answer_errors(node: Node) -> Middleware:
    @web.middleware
    async def answer(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            return await handler(request)
        except web.HTTPRequestEntityTooLarge:
            message = f"a request is at most {api.REQUEST_BYTES_MAX} bytes; split it"
            return json_response(api.Problem(message), 413)
        except web.HTTPClientError as error:
            message = f"{error.reason.lower()}; /v1/openapi.json lists the routes"
            return with_allow(json_response(api.Problem(message), error.status), error)
        except Unavailable as error:
            return json_response(api.Problem(str(error), error.untaken), 503)
        except SionError as error:
            response = json_response(api.Problem(str(error)), _STATUSES.get(type(error), 500))
            if isinstance(error, Busy):
                node.metrics.shed.inc()
                response.headers["Retry-After"] = "1"
            elif response.status == 500:
                log.error("%s", error)
            return response

    return answer
