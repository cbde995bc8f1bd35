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


def describe(routes: Sequence[Route]) -> dict[str, Any]:
    kinds = [kind for route in routes for kind in (route.answer, route.body)]
    messages = list(
        dict.fromkeys([api.Problem, *(x for x in kinds if x and not isinstance(x, str))])
    )
    references, components = msgspec.json.schema_components(
        messages, ref_template="#/components/schemas/{name}"
    )
    content = {
        message: {_JSON: {"schema": reference}}
        for message, reference in zip(messages, references, strict=True)
    }
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, content)
    return {
        "openapi": "3.1.0",
        "info": {"title": "sion node", "version": sion.__version__, "description": api.__doc__},
        "paths": paths,
        "components": {"schemas": components},
    }


def _operation(route: Route, content: dict[type, dict[str, Any]]) -> dict[str, Any]:
    answer = {route.answer: {}} if isinstance(route.answer, str) else content[route.answer]
    if route.binary:
        answer = answer | {api.MSGPACK: {"schema": {"description": _MSGPACK}}}
    operation = {
        "operationId": route.name,
        "summary": route.summary,
        "parameters": [
            {
                "name": parameter.name,
                "in": "path" if f"{{{parameter.name}}}" in route.path else "query",
                "required": f"{{{parameter.name}}}" in route.path,
                "description": parameter.description,
                "schema": parameter.schema,
            }
            for parameter in route.parameters
        ],
        "responses": {
            "200": {"description": route.summary, "content": answer},
            "429": {
                "description": "The node is busy and took nothing; send the same request again",
                "headers": {"Retry-After": {"schema": {"type": "integer"}}},
                "content": content[api.Problem],
            },
            "default": {"description": "What went wrong", "content": content[api.Problem]},
        },
    }
    if route.body:
        frames = {api.FRAMES: {"schema": {"description": _FRAMES}}} if route.binary else {}
        operation["requestBody"] = {"required": True, "content": content[route.body] | frames}
    return operation
