"""What a table of routes is made of, and how its handlers answer."""

from dataclasses import dataclass
from typing import Any

import msgspec
from aiohttp import web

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


def json_response(message: Any, status: int = 200) -> web.Response:
    body = message if isinstance(message, bytes) else msgspec.json.encode(message)
    return web.Response(body=body, status=status, content_type="application/json")
