"""Reading a request's body and query."""

import asyncio
import codecs
from collections.abc import Collection
from typing import Any

import msgspec
from aiohttp import web

from sion.memory.curation import Invalid
from sion.memory.views import Query

BODY_BYTES_MAX = 256 << 10
BODY_SECONDS_MAX = 30


async def json_object(request: web.Request) -> dict[str, Any]:
    if (size := request.content_length or 0) > BODY_BYTES_MAX:
        raise web.HTTPRequestEntityTooLarge(BODY_BYTES_MAX, size)
    try:
        async with asyncio.timeout(BODY_SECONDS_MAX):
            body = await request.read()
    except (OSError, web.RequestPayloadError):
        raise Invalid("the request's body was cut short or cannot be decoded") from None
    try:
        return msgspec.json.decode(body.removeprefix(codecs.BOM_UTF8), type=dict[str, Any])
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise Invalid(f"the body must be one JSON object in UTF-8: {error}") from None


def list_query(request: web.Request, filters: Collection[str] = ()) -> Query:
    known = (*filters, "limit", "cursor")
    for name in request.query:
        if name not in known:
            raise Invalid(f"there is no parameter {name[:80]!r} here; use {', '.join(known)}")
    try:
        return msgspec.convert(dict(request.query), Query, strict=False)
    except msgspec.ValidationError as error:
        raise Invalid(f"cannot read the query: {error}") from None
