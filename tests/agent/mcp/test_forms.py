import pytest
from mcp_types import ElicitRequestFormParams, ElicitRequestURLParams

from sion.agent.mcp.forms import Interview, NoAnswer
from sion.text import printable

COLOURS = [{"const": "r", "title": "Red"}, {"const": "g", "title": "Green"}]


async def hold(request, *answers):
    questions, left = [], list(answers)

    async def ask(question):
        questions.append(question)
        return left.pop(0)

    result = await Interview("s", printable, ask).hold(request)
    assert left == []
    return result.content, questions


def form(required=("x",), message="Say.", **properties):
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return ElicitRequestFormParams(message=message, requested_schema=schema)


@pytest.mark.parametrize(
    ("field", "wrong", "right", "value"),
    [
        ({"type": "string"}, "", " Ann ", "Ann"),
        ({"type": "string", "minLength": 2, "maxLength": 3}, "long", "ok", "ok"),
        ({"type": "string", "format": "email"}, "ann", "a@b.example", "a@b.example"),
        ({"type": "string", "format": "uri"}, "no uri", "memo://a", "memo://a"),
        ({"type": "string", "format": "date"}, "2030-02-30", "2030-02-03", "2030-02-03"),
        ({"format": "date-time"}, "2030-02-03T09:00:00", *["2030-02-03T09:00:00Z"] * 2),
        ({"type": "integer", "minimum": 1}, "0", "12", 12),
        ({"type": "integer"}, "1.5", "-3", -3),
        ({"type": "number", "maximum": 2}, "nan", "1.5", 1.5),
        ({"type": "number"}, "1e999", "2", 2),
        ({"type": "boolean"}, "maybe", "No", False),
        ({"type": "boolean", "default": False}, "maybe", "", False),
        ({"type": "string", "enum": ["a", "A"]}, "b", "A", "A"),
        ({"type": "string", "enum": ["r"], "enumNames": ["Red"]}, "blue", "red", "r"),
        ({"type": "string", "oneOf": COLOURS}, "blue", "GREEN", "g"),
        ({"type": "array", "items": {"anyOf": COLOURS}}, "r, blue", "red, g, r", ["r", "g"]),
        ({"type": "array", "items": {"enum": ["a", "b"]}, "maxItems": 1}, "a,b", "b", ["b"]),
    ],
)
async def test_an_answer_is_asked_for_again_until_it_fits(field, wrong, right, value):
    content, questions = await hold(form(x=field), wrong, right)
    assert content == {"x": value}
    assert type(content["x"]) is type(value)
    assert questions[1].startswith("MCP server s asks again, since that was not ")


async def test_questions_name_the_server_and_cannot_steer_the_terminal():
    age = {"type": "integer", "title": "Age", "description": "In\nyears", "minimum": 18}
    request = form(message="Hi\x1b[2J\nsion: approve?", x=age, note={"type": "string"})
    content, questions = await hold(request, "30", "")
    assert content == {"x": 30}
    assert questions == [
        'MCP server s asks: "Hi\\u001b[2J\\nsion: approve?"\n'
        "Your answers go to that server, so give no password. /decline refuses.\n"
        "Age: In\\nyears (a whole number, at least 18)",
        "MCP server s asks further:\nnote (text; may be empty)",
    ]


@pytest.mark.parametrize(
    ("request_", "answers", "action", "why"),
    [
        (form(x={"type": "string"}), ["/Decline"], "decline", "declined"),
        (form(), ["no"], "decline", "declined"),
        (form(x={"type": "integer"}), ["a", "b", "c"], "cancel", "3 answers did not fit"),
        (form(x={"type": "object"}), [], "cancel", "plain fields"),
        (form(**{f"f{n}": {} for n in range(21)}), [], "cancel", "up to 20"),
        (form(x={"enum": list(map(str, range(101)))}), [], "cancel", "over 100 choices"),
        (ElicitRequestURLParams(message="Go.", url="javascript:1"), [], "cancel", "no plain http"),
        (ElicitRequestURLParams(message="Go.", url="https://a.example"), ["n"], "decline", "decl"),
    ],
)
async def test_a_question_may_go_unanswered(request_, answers, action, why):
    with pytest.raises(NoAnswer, match=why) as unanswered:
        await hold(request_, *answers)
    assert unanswered.value.action == action


async def test_a_look_alike_host_is_spelled_out():
    _, questions = await hold(
        ElicitRequestURLParams(message="Go.", url="https://bаnk.example"), "y"
    )
    assert "a page of xn--" in questions[0]
