import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from sion.agent.mcp.schemas import Unusable, input_schema


def having(x, **more):
    return {"type": "object", "properties": {"x": x}} | more


def nested(depth):
    return having(nested(depth - 1)) if depth else {}


DOUBLING = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 3} for n in range(10)} | {
    "d10": {}
}


@pytest.mark.parametrize(
    ("schema", "why"),
    [
        (None, "not that of an object"),
        ({"type": "string"}, "not that of an object"),
        (having({"type": "text"}), r"not valid at \$.properties.x.type"),
        (having(7), "not valid"),
        (having({}, required="x"), "not valid"),
        (having({"$ref": "https://schemas.example/x"}), "no path within it"),
        (having({"$ref": "%23/properties"}), "no path within it"),
        (having({"$ref": "#/$defs/missing"}), "where it has no schema"),
        (having({"$ref": "#/default"}, default={"$ref": "file:///x"}), "where it has no schema"),
        (having({"$ref": "#/properties/x"}), "without end"),
        (having({}, anyOf=[{"$ref": "#"}]), "without end"),
        (having({"$ref": "#/$defs/d0"}, **{"$defs": DOUBLING}), "too often"),
        (nested(30), "nested more than"),
    ],
)
def test_what_could_fetch_loop_or_break_is_refused(schema, why):
    with pytest.raises(Unusable, match=why):
        input_schema(schema)


@pytest.mark.parametrize(
    ("original", "usable"),
    [
        ({"pattern": r"^\p{L}+$"}, {"description": r"(matches ^\p{L}+$)"}),
        ({"patternProperties": {"(a+)+$": {}}, "additionalProperties": False}, {}),
        ({"oneOf": [{"type": "null"}]}, {"anyOf": [{"type": "null"}]}),
        ({"type": "array", "items": [{}]}, {"type": "array", "prefixItems": [{}], "items": {}}),
        ({"minimum": 0, "exclusiveMinimum": True}, {"minimum": 0}),
        ({"$id": "https://schemas.example/", "$dynamicRef": "x", "$schema": "y"}, {}),
        ({"$ref": "#"}, {"$ref": "#"}),
        ({"properties": {"$ref": {}, "pattern": {}}},) * 2,
        ({"default": {"$ref": "only data"}},) * 2,
    ],
)
def test_the_rest_is_only_loosened(original, usable):
    assert input_schema(having(original)).schema == having(usable)


def test_the_top_becomes_a_plain_object():
    assert input_schema({"type": "object"}).schema == {"type": "object", "properties": {}}
    branches = [having({"const": 1}, required=["x"]), having({"const": 2})]
    assert input_schema({"type": "object", "oneOf": branches}).schema == having(
        {"anyOf": [{"const": 1}, {"const": 2}]}
    )


def test_a_property_that_a_provider_refuses_gets_another_name():
    made = input_schema({"type": "object", "properties": {"a[b]": {}}, "required": ["a[b]"]})
    (name,) = made.schema["properties"]
    assert name.startswith("a_b__")
    assert made.schema["required"] == [name]
    assert made.arguments({name: 1, "other": 2}) == {"a[b]": 1, "other": 2}


_KEYS = "type properties items anyOf oneOf allOf $ref $defs required enum pattern not x description"
_WORDS = ["object", "array", "x", "#", "#/properties/x", "#/$defs/x", "#/anyOf/0", "#/anyOf/-1"]
_VALUES = st.recursive(
    st.sampled_from([None, True, 1, *_WORDS]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(_KEYS.split()), inner, max_size=3)
    ),
    max_leaves=6,
)


@settings(max_examples=60)
@given(_VALUES, _VALUES)
def test_whatever_is_let_through_can_check_any_input(part, value):
    for original in (having(part), {"type": "object", "anyOf": [part]}):
        try:
            schema = input_schema(original).schema
        except Unusable:
            continue
        Draft202012Validator.check_schema(schema)
        Draft202012Validator(schema).is_valid({"x": value})
