import copy

from sion.agent.models.schemas import declaration
from sion.agent.tools import object_schema
from tests.agent.models.remotes import tool

TEXT = {"type": "string"}


def declared(schema, **how):
    before = copy.deepcopy(schema)
    found = declaration(tool("t", schema), "schema", **how)
    assert schema == before
    return found["schema"], found["description"]


def test_an_ordinary_schema_stays_as_it_is():
    schema = object_schema({"$schema": TEXT}, items={"anyOf": [TEXT], "default": {"type": "array"}})
    assert declared(schema) == (schema, "Does it.")


def test_choices_at_the_top_become_properties_and_a_sentence():
    definitions = {"b": {"properties": {"url": TEXT}}}
    choices = [{"properties": {"path": TEXT}, "required": ["path"]}, {"$ref": "#/$defs/b"}, True]
    schema, description = declared({"$schema": "draft-07", "oneOf": choices, "$defs": definitions})
    properties = {"path": TEXT, "url": TEXT}
    assert schema == {"type": "object", "properties": properties, "$defs": definitions}
    assert '"oneOf":[{"properties":{"path"' in description


def test_a_reference_at_the_top_is_followed_if_it_leads_anywhere():
    definitions = {"a": {"properties": {"p": TEXT}}}
    for target, properties in (("#/definitions/a", {"p": TEXT}), ("#/no/where", {})):
        assert declared({"$ref": target, "definitions": definitions})[0]["properties"] == properties


def test_every_array_has_items():
    nested = {"type": "array", "items": {"anyOf": [{"type": ["array", "null"]}]}}
    schema, _ = declared(object_schema(rows=nested))
    assert schema["properties"]["rows"]["items"]["anyOf"][0]["items"] == {}


def test_what_no_grammar_can_hold_is_told_in_words():
    words = TEXT | {"description": "Why.", "pattern": r"\S", "minLength": 1, "maxLength": 4000}
    schema, _ = declared(object_schema(pattern=words, anything=True), for_grammar=True)
    told = 'Why. {"maxLength":4000,"pattern":"\\\\S"}'
    assert schema["properties"] == {
        "pattern": TEXT | {"description": told, "minLength": 1},
        "anything": {},
    }
