"""What a table of routes is made of, and how its handlers answer."""

import re
from dataclasses import dataclass
from typing import Any

import msgspec
from aiohttp import web

from sion import api
from sion.api.parameters import Parameter


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    name: str
    """Its handler, and its operation id."""
    summary: str
    answer: Any
    """The message that it answers with in JSON, or else a media type."""
    parameters: tuple[Parameter[Any], ...] = ()
    body: type | None = None
    binary: bool = False
    """Whether it also speaks frames and MessagePack."""
    status: int = 200
    events: str = ""
    """What it sends as server-sent events, if it can."""
    problem: type = api.Problem
    """The message that it refuses with."""
    needs_token: bool = False

    @property
    def template(self) -> str:
        """Its path without the router's patterns, as in `{page:.+}`."""
        return re.sub(r":[^{}]*}", "}", self.path)


def json_response(message: Any, status: int = 200) -> web.Response:
    body = message if isinstance(message, bytes) else msgspec.json.encode(message)
    return web.Response(body=body, status=status, content_type="application/json")
