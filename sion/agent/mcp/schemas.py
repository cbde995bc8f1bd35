"""A stranger's JSON Schema, made safe to check an input against and to send to any provider.

It may only become looser on the way. The server checks its own input anyway.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from jsonschema import Draft202012Validator, SchemaError

from sion.agent.mcp.definitions import safe_name

DEPTH_MAX = 24
# References can make a small schema stand for exponentially many checks of one value.
CHECKS_MAX = 2000

_ONE = ("items", "additionalProperties", "propertyNames", "contains")
_LISTS = ("allOf", "anyOf", "prefixItems")
_MAPS = ("properties", "$defs", "definitions")
_VALUES = {
    *("type", "enum", "const", "format", "title", "description", "default", "examples", "$ref"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength"),
    *("minItems", "maxItems", "uniqueItems", "required", "minProperties", "maxProperties"),
}
_PROPERTY_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")

Schema = dict[str, Any]


class Unusable(Exception):
    """The message says why a tool is left out."""


@dataclass(frozen=True)
class InputSchema:
    schema: Schema
    renamed: dict[str, str]
    """Properties whose own names a provider would refuse, by the names that the model sees."""

    def arguments(self, input: dict[str, Any]) -> dict[str, Any]:
        return {self.renamed.get(name, name): value for name, value in input.items()}


def input_schema(original: object, *, known_valid: bool = False) -> InputSchema:
    """Validating takes some milliseconds, which add up over a thousand tools."""
    if not isinstance(original, dict) or original.get("type") != "object":
        raise Unusable("is not that of an object")
    subschemas: list[Schema] = []
    schema = _loosened(original, subschemas, depth=0)
    try:
        if not known_valid:
            Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise Unusable(f"is not valid at {error.json_path[:80]}") from None
    references = _References(schema, subschemas)
    references.check()
    _flatten_top(schema, references)
    renamed = _rename_properties(schema)
    # Once more, since a reference may have led to what has now moved.
    _References(schema, subschemas).check()
    return InputSchema(schema, renamed)


def _loosened(original: Any, subschemas: list[Schema], depth: int) -> Any:
    """A copy with only the keywords that are harmless. What is malformed stays, to be refused."""
    if not isinstance(original, dict):
        return original
    if depth > DEPTH_MAX:
        raise Unusable(f"is nested more than {DEPTH_MAX} deep")

    def inner(value: Any) -> Any:
        return _loosened(value, subschemas, depth + 1)

    schema: Schema = {}
    for key, value in original.items():
        if key == "oneOf":  # Two of its branches may match once they are looser.
            key = "anyOf"
        elif key == "items" and isinstance(value, list):  # A tuple, in the older drafts.
            key = "prefixItems"
        if key in _ONE:
            schema[key] = inner(value)
        elif key in _LISTS:
            schema[key] = list(map(inner, value)) if isinstance(value, list) else value
        elif key in _MAPS:
            is_map = isinstance(value, dict)
            schema[key] = {name: inner(each) for name, each in value.items()} if is_map else value
        elif key in _VALUES and not (key.startswith("exclusive") and isinstance(value, bool)):
            schema[key] = value
    if "patternProperties" in original:
        schema.pop("additionalProperties", None)
    # A stranger's expression could keep Python's matcher, and so the whole process, busy for good.
    if isinstance(pattern := original.get("pattern"), str):
        schema["description"] = f"{schema.get('description', '')} (matches {pattern})".strip()
    if schema.get("type") == "array":
        schema.setdefault("items", {})  # OpenAI refuses an array without.
    subschemas.append(schema)
    return schema


class _References:
    def __init__(self, top: Schema, subschemas: list[Schema]) -> None:
        self._top = top
        self._subschemas = {id(each): each for each in subschemas}

    def check(self) -> None:
        for schema in self._subschemas.values():
            for count, _ in enumerate(self.applied_with(schema)):
                if count > CHECKS_MAX:
                    raise Unusable("repeats itself too often")

    def applied_with(self, schema: Any, depth: int = 0) -> Iterator[Schema]:
        """Every schema that checks the same value as this one."""
        if not isinstance(schema, dict):
            return
        if depth > DEPTH_MAX:
            raise Unusable("refers to itself without end")
        yield schema
        targets = [self._target(schema["$ref"])] if "$ref" in schema else []
        for branch in (*targets, *schema.get("allOf", ()), *schema.get("anyOf", ())):
            yield from self.applied_with(branch, depth + 1)

    def _target(self, reference: str) -> Any:
        shown = json.dumps(reference[:80])
        start, *steps = unquote(reference).split("/")
        if start != "#" or not reference.startswith("#"):
            raise Unusable(f"refers to {shown}, which is no path within it")
        target: Any = self._top
        try:
            for step in steps:
                name = step.replace("~1", "/").replace("~0", "~")
                target = target[int(name) if isinstance(target, list) else name]
        except (LookupError, TypeError, ValueError):
            target = None
        if not (isinstance(target, bool) or id(target) in self._subschemas):
            raise Unusable(f"refers to {shown}, where it has no schema")
        return target


def _flatten_top(schema: Schema, references: _References) -> None:
    """Providers take only a plain object here, so the branches' properties become its own."""
    properties = schema.setdefault("properties", {})
    variants: dict[str, list[Any]] = {}
    for branch in list(references.applied_with(schema))[1:]:
        for name, each in branch.get("properties", {}).items():
            if name not in properties and each not in variants.setdefault(name, []):
                variants[name].append(each)
    for name, each in variants.items():
        properties[name] = each[0] if len(each) == 1 else {"anyOf": each}
    for key in ("allOf", "anyOf", "$ref", "enum", "const"):
        schema.pop(key, None)


def _rename_properties(schema: Schema) -> dict[str, str]:
    safe = {
        name: name if _PROPERTY_NAME.fullmatch(name) else safe_name(name)
        for name in schema["properties"]
    }
    schema["properties"] = {safe[name]: each for name, each in schema["properties"].items()}
    if "required" in schema:
        schema["required"] = [safe.get(name, name) for name in schema["required"]]
    return {new: name for name, new in safe.items() if new != name}
