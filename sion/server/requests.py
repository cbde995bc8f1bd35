"""Reading a request's body and query."""

import asyncio
import codecs
from collections.abc import Collection
from typing import Any, TypeVar

import msgspec
from aiohttp import web

from sion.memory.curation import Invalid
from sion.memory.views import Query
from sion.server.refusals import Refused
from sion.text import clipped

BODY_BYTES_MAX = 256 << 10
BODY_SECONDS_MAX = 30

_CAUSE_CHARACTERS_MAX = 200

T = TypeVar("T")


async def body_of(request: web.Request, bytes_max: int = BODY_BYTES_MAX) -> bytes:
    too_large = Refused(413, f"a request's body is at most {bytes_max} bytes")
    if (request.content_length or 0) > bytes_max:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS_MAX):
            async for piece in request.content.iter_any():
                body += piece
                if len(body) > bytes_max:
                    raise too_large
    except (OSError, web.RequestPayloadError):
        raise Invalid("the request's body was cut short or cannot be decoded") from None
    return bytes(body)


def decoded(body: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(body.removeprefix(codecs.BOM_UTF8), type=kind)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        cause = clipped(str(error), _CAUSE_CHARACTERS_MAX)
        raise Invalid(f"the body must be one JSON object in UTF-8: {cause}") from None


async def json_object(request: web.Request, bytes_max: int = BODY_BYTES_MAX) -> dict[str, Any]:
    return await asyncio.to_thread(decoded, await body_of(request, bytes_max), dict[str, Any])


def list_query(request: web.Request, filters: Collection[str] = ()) -> Query:
    known = (*filters, "limit", "cursor")
    for name in request.query:
        if name not in known:
            raise Invalid(f"there is no parameter {name[:80]!r} here; use {', '.join(known)}")
    try:
        return msgspec.convert(dict(request.query), Query, strict=False)
    except msgspec.ValidationError as error:
        raise Invalid(f"cannot read the query: {error}") from None
