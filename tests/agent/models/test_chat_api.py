import re

import pytest

from sion.agent.messages import Call, CallResult, Note, Reply, Usage
from sion.agent.tools import object_schema
from tests.agent.models.remotes import prompt, reloaded, results, served, tool
from tests.model_servers import Answer, Stream
from tests.model_servers.apis import chunk

FOREIGN = [Reply(calls=(Call("call-1-1", "balance", {}),)), CallResult("call-1-1", "ok", "5")]


def piece(id, name, arguments, index=0, **more):
    function = {"name": name, "arguments": arguments}
    return chunk(tool_calls=[{"index": index, "id": id, "function": function, **more}])


def stream(*chunks):
    return Stream([": keep-alive", *chunks, chunk("stop"), "data: [DONE]"])


async def sent_back(spec, *chunks):
    """The reply, and the assistant's message that it becomes."""
    async with served(spec, stream(*chunks)) as (model, server):
        reply = reloaded(await model.reply(prompt()))
        await model.reply(prompt(reply, *results(reply), Note("On.")))
    return reply, server.requests[1]["messages"][2]


X, Y = '{"p":"x"}', '{"p":"y"}'


@pytest.mark.parametrize(
    ("pieces", "read"),
    [
        ([("a", "read", X), ("b", "read", Y)], "xy"),
        ([("a", "read", '{"p":'), ("a", "read", '"x"}')], "x"),
        ([("a", "read", '{"p":'), ("b", None, '"x"}')], "x"),
        ([("", "read", X, None), ("", "read", Y, None)], "xy"),
        ([(None, "read", '{"p":'), (None, "read", '"x"}'), (None, "read", "")], "x"),
        ([("a", "read", X, 0), ("a", "read", Y, 1)], "xy"),
        ([("a", "read", ""), ("b", "read", Y, 1), (None, None, X)], "xy"),
        ([("a", "read", ""), ("b", "read", Y), ("a", None, X)], "xy"),
        ([("a", None, ""), (None, "read", {"p": "x"})], "x"),
    ],
)
async def test_pieces_of_calls(pieces, read):
    reply, _ = await sent_back("local:m", *(piece(*each) for each in pieces))
    assert [(call.tool, call.input) for call in reply.calls] == [("read", {"p": p}) for p in read]
    assert len({call.id for call in reply.calls} - {""}) == len(read)


async def test_geminis_signature_goes_back_on_its_call():
    signed = {"google": {"thought_signature": "sig-1"}}
    chunks = piece("a", "read", X, extra_content=signed), piece("b", "read", Y)
    _, message = await sent_back("gemini:gemini-3-pro", *chunks)
    assert [call.get("extra_content") for call in message["tool_calls"]] == [signed, None]


async def test_openrouters_reasoning_goes_back_in_whole_blocks():
    text = {"type": "reasoning.text", "index": 0, "format": "anthropic-claude-v1"}
    encrypted = {"type": "reasoning.encrypted", "index": 0, "data": "opaque"}
    details = [
        text | {"text": "Let "},
        text | {"text": "me."},
        text | {"signature": "s"},
        encrypted,
    ]
    chunks = [chunk(reasoning=each.get("text"), reasoning_details=[each]) for each in details]
    _, message = await sent_back(
        "openrouter:anthropic/claude-sonnet-5", *chunks, piece("a", "r", X)
    )
    assert message["reasoning_details"] == [text | {"text": "Let me.", "signature": "s"}, encrypted]
    assert "reasoning" not in message


async def test_mistrals_thinking_is_not_its_text():
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    reply, _ = await sent_back(
        "mistral:m", chunk(content=[thinking, {"type": "text", "text": "A"}])
    )
    assert reply.text == "A"


async def after_a_fallback(spec):
    async with served(spec, Answer("Hi.")) as (model, server):
        await model.reply(prompt(*FOREIGN, Note("One."), Note("Two."), cache_key="k"))
    return server.requests[0]


async def test_what_each_server_demands_of_another_models_turn():
    (call,) = (await after_a_fallback("gemini:g"))["messages"][2]["tool_calls"]
    assert call["extra_content"]["google"]["thought_signature"].startswith("skip_")
    assert (await after_a_fallback("deepseek:d"))["messages"][2]["reasoning_content"] == ""
    *_, result, between, last = (await after_a_fallback("mistral:m"))["messages"]
    assert re.fullmatch("[a-zA-Z0-9]{9}", result["tool_call_id"])
    assert (between["role"], last) == ("assistant", {"role": "user", "content": "One.\n\nTwo."})
    assert "cache_control" in await after_a_fallback("openrouter:anthropic/claude-sonnet-5")
    plain = {"model", "stream", "stream_options", "max_tokens", "tools", "messages"}
    assert (await after_a_fallback("local:m")).keys() == plain


async def test_a_local_server_gets_no_pattern_to_make_a_grammar_of():
    async with served("local:m", Answer("Hi.")) as (model, server):
        await model.reply(prompt(tools=[tool("t", object_schema(p={"pattern": "a"}))]))
    (declared,) = server.requests[0]["tools"]
    assert declared["function"]["parameters"]["properties"]["p"].keys() == {"description"}


async def test_the_limits_newer_name_is_used_where_a_server_asks_for_it():
    async with served("openai:o3", Answer("Hi.")) as (model, server):
        for _ in range(2):
            await model.reply(prompt())
    assert [body.get("max_completion_tokens") for body in server.requests] == [None, 16_384, 16_384]


@pytest.mark.parametrize(
    ("spec", "sent"),
    [
        ("openai:m#High", {"reasoning_effort": "high"}),
        ("local:qwen3:8b#30000", {"reasoning_effort": "high"}),
        ("openrouter:a/b:free#low", {"reasoning": {"effort": "low"}}),
        ("openrouter:a/b#3000", {"reasoning": {"max_tokens": 3000}}),
        ("gemini:m#max", {"reasoning_effort": "high"}),
        (
            "gemini:m#2000",
            {"extra_body": {"google": {"thinking_config": {"thinking_budget": 2000}}}},
        ),
        ("deepseek:m#none", {"thinking": {"type": "disabled"}}),
        ("deepseek:m#max", {"thinking": {"type": "enabled"}, "reasoning_effort": "max"}),
    ],
)
async def test_effort(spec, sent):
    body = await after_a_fallback(spec)
    fields = ("reasoning_effort", "reasoning", "extra_body", "thinking")
    assert {field: body[field] for field in fields if field in body} == sent
    assert body["model"] == spec.partition(":")[2].partition("#")[0]


TOKENS = {"prompt_tokens": 100, "completion_tokens": 10}


@pytest.mark.parametrize(
    ("event", "usage"),
    [
        ({"usage": TOKENS | {"total_tokens": 410}}, Usage(100, 310)),
        ({"usage": TOKENS | {"prompt_cache_hit_tokens": 64}}, Usage(36, 10, 64)),
        ({"usage": TOKENS | {"prompt_tokens_details": {"cached_tokens": 128}}}, Usage(0, 10, 100)),
        ({"x_groq": {"usage": TOKENS}}, Usage(100, 10)),
        ({"usage": {"prompt_tokens": 0, "completion_tokens": 0}}, None),
    ],
)
async def test_usage_as_servers_report_it(event, usage):
    reply, _ = await sent_back("local:m", chunk(content="Hi.") | event)
    assert reply.usage == usage
