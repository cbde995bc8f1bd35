"""The OpenAPI description of a table of routes."""

from collections.abc import Sequence
from typing import Any

import msgspec

import sion
from sion import api
from sion.api.routing import Route

_JSON = "application/json"
_FRAMES = "Envelopes end to end, each after its length as four little-endian bytes."
_MSGPACK = "For each envelope, an array of [digest, code, fee, height, index, pulse, detail]."


def describe(routes: Sequence[Route], title: str, description: str | None) -> dict[str, Any]:
    kinds = [kind for route in routes for kind in (route.problem, route.answer, route.body)]
    messages = list(dict.fromkeys(x for x in kinds if x and not isinstance(x, str)))
    references, components = msgspec.json.schema_components(
        messages, ref_template="#/components/schemas/{name}"
    )
    content = {
        message: {_JSON: {"schema": reference}}
        for message, reference in zip(messages, references, strict=True)
    }
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        paths.setdefault(route.template, {})[route.method.lower()] = _operation(route, content)
    bearer = {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}}
    has_tokens = any(route.needs_token for route in routes)
    return {
        "openapi": "3.1.0",
        "info": {"title": title, "version": sion.__version__, "description": description or ""},
        "paths": paths,
        "components": {"schemas": components} | (bearer if has_tokens else {}),
    }


def _operation(route: Route, content: dict[type, dict[str, Any]]) -> dict[str, Any]:
    answer = {route.answer: {}} if isinstance(route.answer, str) else content[route.answer]
    if route.binary:
        answer = answer | {api.MSGPACK: {"schema": {"description": _MSGPACK}}}
    if route.events:
        answer = answer | {"text/event-stream": {"schema": {"description": route.events}}}
    operation = {
        "operationId": route.name,
        "summary": route.summary,
        "parameters": [
            {
                "name": parameter.name,
                "in": "path" if f"{{{parameter.name}}}" in route.template else "query",
                "required": f"{{{parameter.name}}}" in route.template,
                "description": parameter.description,
                "schema": parameter.schema,
            }
            for parameter in route.parameters
        ],
        "responses": {
            str(route.status): {"description": route.summary, "content": answer},
            "429": {
                "description": "The server is busy and took nothing; send the same request again",
                "headers": {"Retry-After": {"schema": {"type": "integer"}}},
                "content": content[route.problem],
            },
            "default": {"description": "What went wrong", "content": content[route.problem]},
        },
    }
    if route.needs_token:
        operation["security"] = [{"token": []}]
    if route.body:
        frames = {api.FRAMES: {"schema": {"description": _FRAMES}}} if route.binary else {}
        operation["requestBody"] = {"required": True, "content": content[route.body] | frames}
    return operation
