"""Tools in a form that every API takes. A call is still checked against the tool's own schema."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from sion.agent.messages import compact_json
from sion.agent.tools import Tool

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_BRANCHES = ("allOf", "anyOf", "oneOf")
_REFUSED_AT_THE_TOP = (*_BRANCHES, "not", "enum", "const", "$ref")
_HOLD_SCHEMAS = {*_BRANCHES, "not", "items", "prefixItems", "additionalProperties"}
_HOLD_SCHEMAS_BY_NAME = {"properties", "patternProperties", "$defs", "definitions"}
_BOUNDS = ("minLength", "maxLength", "minItems", "maxItems")
_GRAMMAR_REPEATS_MAX = 100


def wire_name(name: str) -> str:
    if _NAME.fullmatch(name):
        return name
    mark = hashlib.sha256(name.encode()).hexdigest()[:8]
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:55]}_{mark}"


def declaration(tool: Tool, schema_field: str, *, for_grammar: bool = False) -> dict[str, Any]:
    """What may not stand at a schema's top is told in the description instead.

    A local server makes a grammar of a schema, and fails on most patterns and on large bounds.
    `for_grammar` moves those into descriptions too.
    """
    schema = _tidied(tool.schema, for_grammar)
    moved = {word: schema.pop(word) for word in _REFUSED_AT_THE_TOP if word in schema}
    branches = [moved, *(branch for word in _BRANCHES for branch in moved.get(word, ()))]
    properties: dict[str, Any] = {}
    for branch in (*branches, schema):
        properties |= _properties(branch, schema)
    also = f" The input must also match {compact_json(moved)}" if moved else ""
    return {
        "name": wire_name(tool.name),
        "description": tool.description + also,
        schema_field: schema | {"type": "object", "properties": properties},
    }


def _properties(branch: Any, root: Mapping[str, Any]) -> Mapping[str, Any]:
    if isinstance(branch, dict) and str(branch.get("$ref")).startswith("#/"):
        steps, branch = branch["$ref"].split("/")[1:], root
        for step in steps:
            branch = branch.get(step) if isinstance(branch, dict) else None
    return branch.get("properties") or {} if isinstance(branch, dict) else {}


def _tidied(schema: Any, for_grammar: bool) -> Any:
    """Gemini refuses `$schema`, OpenAI an array without `items`, and llama.cpp `true`."""
    if schema is True:
        return {}
    if isinstance(schema, list | tuple):
        return [_tidied(each, for_grammar) for each in schema]
    if not isinstance(schema, Mapping):
        return schema
    tidy = {word: value for word, value in schema.items() if word != "$schema"}
    for word, value in tidy.items():
        if word in _HOLD_SCHEMAS:
            tidy[word] = _tidied(value, for_grammar)
        elif word in _HOLD_SCHEMAS_BY_NAME and isinstance(value, Mapping):
            tidy[word] = {name: _tidied(each, for_grammar) for name, each in value.items()}
    kinds = tidy.get("type")
    if kinds == "array" or (isinstance(kinds, list) and "array" in kinds):
        tidy.setdefault("items", {})
    if for_grammar:
        large = [word for word in _BOUNDS if tidy.get(word, 0) > _GRAMMAR_REPEATS_MAX]
        if moved := {word: tidy.pop(word) for word in ("pattern", *large) if word in tidy}:
            tidy["description"] = f"{tidy.get('description', '')} {compact_json(moved)}".lstrip()
    return tidy
