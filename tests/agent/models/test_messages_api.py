import json

import pytest

from sion.agent.messages import CallResult, Note, Reply
from sion.agent.models import Fault, ModelFailure
from tests.agent.models.remotes import ANTHROPIC, prompt, reloaded, results, served
from tests.model_servers import Answer, Failure, Stream
from tests.model_servers.apis import block_events, signature

CALL = {"type": "tool_use", "id": "toolu_1", "name": "read", "input": {"p": "x"}}


def stream(*blocks, **delta):
    end = {"type": "message_delta", "delta": {"stop_reason": "tool_use"} | delta}
    return Stream([*block_events(blocks), {"type": "new_kind_of_event"}, end])


def marks(body):
    blocks = [block for message in body["messages"] for block in message["content"]]
    return [place for place, block in enumerate(blocks) if "cache_control" in block]


async def test_signed_and_redacted_thinking_goes_back_in_order_and_unsigned_does_not():
    def signed(thinking):
        first = server.requests[0]
        mark = signature(thinking, first, first["messages"])
        return {"type": "thinking", "thinking": thinking, "signature": mark}

    def blocks():
        redacted = {"type": "redacted_thinking", "data": "opaque"}
        return [signed("One."), redacted, {"type": "text", "text": "Now."}, signed(""), CALL]

    def answer(body):
        unsigned = {"type": "thinking", "thinking": "Never signed.", "signature": ""}
        return stream(*((block, []) for block in (*blocks(), {"type": "new_kind"}, unsigned)))

    async with served(ANTHROPIC, answer) as (model, server):
        reply = reloaded(await model.reply(prompt()))
        await model.reply(prompt(reply, *results(reply)))
    assert reply.calls[0].input == {"p": "x"}
    assert server.requests[1]["messages"][1]["content"] == blocks()


async def test_thinking_from_before_a_compaction_is_left_out_and_later_thinking_is_kept():
    def answer(body):
        return Answer(calls=[("balance", {})], thinking=f"Thought {len(server.requests)}.")

    history = []
    async with served(ANTHROPIC, answer) as (model, server):
        for turn in range(5):
            if turn == 3:
                history[1] = CallResult(history[1].call_id, "ok", "(a stub)")
            reply = await model.reply(prompt(*history))
            history += [reply, *results(reply)]
    last = json.dumps(server.requests[-1])
    assert server.refusals == []
    assert [number for number in range(1, 5) if f"Thought {number}." in last] == [1, 4]


async def test_a_mark_stands_where_the_last_request_ended_however_much_came_since():
    async with served(ANTHROPIC, Answer(calls=[("balance", {})] * 30)) as (model, server):
        history = []
        for _ in range(3):
            reply = await model.reply(prompt(*history))
            history += [reply, *results(reply), Reply("From a fallback.", model="x:y"), Note("On.")]
        await model.reply(prompt(tools=()))
    *turns, lone = server.requests
    assert [marks(body) for body in turns] == [[0], [0, 62], [62, 124]]
    assert all("cache_control" in body["system"][0] for body in turns)
    assert "cache_control" not in json.dumps(lone)


def adaptive(word):
    return {"thinking": {"type": "adaptive"}, "output_config": {"effort": word}}


def budget(tokens):
    return {"thinking": {"type": "enabled", "budget_tokens": tokens}}


@pytest.mark.parametrize(
    ("name", "sent"),
    [
        ("claude-opus-5-5", {}),
        ("claude-opus-5-5#max", adaptive("max")),
        ("claude-sonnet-5#minimal", adaptive("low")),
        ("claude-opus-4-7#9000", adaptive("medium")),
        ("claude-opus-4-6#high", adaptive("high")),
        ("claude-opus-4-6#9000", budget(9000)),
        ("claude-haiku-4-5-20251001#medium", budget(8192)),
        ("claude-sonnet-4-20250514#max", budget(16_384 - 1024)),
        ("claude-3-7-sonnet-latest#5", budget(1024)),
        ("a-gateways-name#low", adaptive("low")),
        ("claude-sonnet-5#none", {"thinking": {"type": "disabled"}}),
    ],
)
async def test_effort(name, sent):
    async with served(f"anthropic:{name}", Answer("Hi.")) as (model, server):
        await model.reply(prompt())
    (body,) = server.requests
    assert {field: body[field] for field in ("thinking", "output_config") if field in body} == sent
    assert body["max_tokens"] == 16_384


async def test_a_model_that_always_thinks_is_asked_to_think_little():
    refusal = Failure(400, '"thinking.type.disabled" is not supported for this model.')
    async with served(f"{ANTHROPIC}#none", refusal, Answer("Hi.")) as (model, server):
        await model.reply(prompt())
    assert "thinking" not in server.requests[1]
    assert server.requests[1]["output_config"] == {"effort": "low"}


async def test_no_thinking_where_an_answer_has_no_room_for_it():
    async with served("anthropic:claude-haiku-4-5#high", Answer("Hi.")) as (model, server):
        await model.reply(prompt(answer_tokens_max=1000))
    assert server.requests[0]["thinking"] == {"type": "disabled"}


async def test_a_refusal_gives_its_reason_and_a_full_context_is_too_long():
    refusal = stream(stop_reason="refusal", stop_details={"explanation": "It is malware."})
    full = stream(stop_reason="model_context_window_exceeded")
    async with served(ANTHROPIC, refusal, full) as (model, _):
        assert (await model.reply(prompt())).text.endswith("refused to answer: It is malware.)")
        with pytest.raises(ModelFailure) as raised:
            await model.reply(prompt())
    assert (raised.value.fault, raised.value.may_be_billed) == (Fault.TOO_LONG, True)
