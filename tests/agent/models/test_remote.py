"""What holds for every API."""

import asyncio
import json

import pytest

from sion.agent.messages import Call, CallResult, Note, PersonMessage, Reply, Usage
from sion.agent.models import Fault, ModelFailure
from tests.agent.models.remotes import (
    APIS,
    CHAT,
    RESPONSES,
    prompt,
    reloaded,
    results,
    served,
    tool,
)
from tests.model_servers import Answer, Failure

every_api = pytest.mark.parametrize("spec", APIS)

TWO_CALLS = [("read", {"p": "é/ü.txt"}), ("balance", {})]


def answer_limit(body):
    names = ("max_tokens", "max_completion_tokens", "max_output_tokens")
    return next(body[name] for name in names if name in body)


@every_api
async def test_text_streams_and_calls_come_side_by_side(spec):
    answer = Answer("I will look at both.", TWO_CALLS, 100, 20, 3000, 400)
    async with served(spec, answer, Answer("Done.")) as (model, server):
        pieces = []
        first = await model.reply(prompt(), pieces.append)
        last = await model.reply(prompt(first, *results(first), Note("Two turns are left.")))
    assert len(pieces) > 1
    assert "".join(pieces) == first.text == "I will look at both."
    assert [(call.tool, call.input) for call in first.calls] == TWO_CALLS
    assert (first.model, first.cut_off) == (spec, False)
    assert first.usage == Usage(input=100, output=20, cache_read=3000, cache_write=400)
    assert (last.text, last.calls) == ("Done.", ())
    sent = server.requests[1].get("messages") or server.requests[1]["input"]
    assert sent[-1]["role"] == "user"
    assert "Two turns are left." in str(sent[-1])
    assert all(f"result of {call.id}" in str(sent) for call in first.calls)


@every_api
async def test_usage_that_is_not_reported_is_not_taken_for_zero(spec):
    zeros = Answer("Hi.", input_tokens=0, output_tokens=0)
    async with served(spec, Answer("Hi.", reports_usage=False), zeros) as (model, _):
        assert [(await model.reply(prompt())).usage for _ in range(2)] == [None, None]


@every_api
async def test_no_arguments_are_an_empty_input(spec):
    async with served(spec, Answer(calls=[("balance", "")])) as (model, _):
        (call,) = (await model.reply(prompt())).calls
    assert (call.tool, call.input, call.unreadable) == ("balance", {}, None)


@every_api
@pytest.mark.parametrize("arguments", ['{"to":"bob","amount":1', "", '{"amount":1}'])
async def test_a_call_that_was_cut_off_is_not_repaired_and_can_be_sent_back(spec, arguments):
    answer = Answer(calls=[("balance", {}), ("pay", arguments)], stop="length")
    async with served(spec, answer, Answer("Again.")) as (model, _):
        reply = await model.reply(prompt())
        whole, cut = reply.calls
        assert reply.cut_off
        assert whole.unreadable is None
        assert (cut.input, cut.unreadable) == ({}, arguments or "(cut off)")
        assert (await model.reply(prompt(reply, *results(reply)))).text == "Again."


@every_api
async def test_a_result_never_goes_without_its_call_nor_a_call_without_a_result(spec):
    calls = (Call("c1", "read", {}), Call("c2", "read", {}))
    history = [
        CallResult("gone", "ok", "orphan"),
        Reply(calls=calls),
        CallResult("c1", "ok", "one"),
    ]
    async with served(spec, Answer("Fine.")) as (model, server):
        await model.reply(prompt(*history, PersonMessage("Go on.")))
    sent = json.dumps(server.requests)
    assert "orphan" not in sent
    assert sent.count("outcome of this call is unknown") == 1


@every_api
async def test_a_history_from_other_models_is_valid(spec):
    history = []
    for model, id in [("script:a", "call-1-1")] * 2 + [("x:y", "functions.read:0" * 9)] * 2:
        calls = (Call(id, "no such.tool", {}), Call("c00000002", "", {}))
        reply = Reply(" ", calls, model, model_state="7")
        history += [reply, CallResult(id, "failed", ""), CallResult("c00000002", "ok", "")]
    history += [Reply("", model=spec, model_state='{"version":2}'), PersonMessage("Well?")]
    async with served(spec, Answer("Fine.")) as (model, server):
        assert (await model.reply(prompt(*history))).text == "Fine."
    assert len(server.requests) == 1
    assert json.dumps(server.requests).count("[failed]") == 4


@every_api
async def test_reasoning_survives_saving_and_goes_to_its_own_model_alone(spec):
    first = Answer("Looking.", TWO_CALLS, thinking="The file first, I think.")
    async with served(spec, first, Answer("Done.")) as (model, server):
        reply = reloaded(await model.reply(prompt()))
        await model.reply(prompt(reply, *results(reply)))
    async with served(f"{spec}-other", Answer("Done.")) as (other, elsewhere):
        await other.reply(prompt(reply, *results(reply)))
    assert reply.text == "Looking."
    assert "Looking." not in reply.model_state
    assert server.refusals == []
    assert "The file first, I think." in json.dumps(server.requests[1])
    assert "The file first" not in json.dumps(elsewhere.requests)


@every_api
async def test_reasoning_that_the_server_refuses_is_left_out_from_then_on(spec):
    def answer(body):
        if "Sealed for another account." in json.dumps(body):
            return Failure(400, "The encrypted content could not be verified.")
        thinking = "Sealed for another account." if len(server.requests) == 1 else "Fresh."
        return Answer(calls=TWO_CALLS, thinking=thinking)

    history = []
    async with served(spec, answer) as (model, server):
        for _ in range(3):
            reply = await model.reply(prompt(*history))
            history += [reply, *results(reply)]
    assert len(server.requests) == 4
    assert "Fresh." in json.dumps(server.requests[-1])


@every_api
async def test_an_answer_of_reasoning_alone_can_be_sent_back(spec):
    async with served(spec, Answer(thinking="Hmm.", stop="length"), Answer("Ok.")) as (
        model,
        server,
    ):
        reply = await model.reply(prompt())
        await model.reply(prompt(reply, Note("Go on.")))
    assert (reply.text, reply.cut_off, server.refusals) == ("", True, [])


@every_api
async def test_a_refusal_says_so_and_calls_nothing(spec):
    answer = Answer("First I", TWO_CALLS, thinking="Hmm.", stop="refusal")
    async with served(spec, answer) as (model, _):
        pieces = []
        reply = await model.reply(prompt(), pieces.append)
    assert reply.text == f"First I\n\n({spec} or its provider's filter refused to answer)"
    assert ("".join(pieces), reply.calls, reply.model_state) == (reply.text, (), "")
    assert reply.usage.output == 5


@every_api
async def test_a_closing_answer_keeps_the_tools_and_calls_none(spec):
    async with served(spec, Answer("Bye.", TWO_CALLS)) as (model, server):
        reply = await model.reply(prompt(may_call=False))
        await model.reply(prompt(system="", tools=(), may_call=False))
    closing, bare = server.requests
    assert (reply.text, reply.calls) == ("Bye.", ())
    assert closing["tool_choice"] in ("none", {"type": "none"})
    assert len(closing["tools"]) == 2
    assert not {"tools", "tool_choice", "system", "instructions"} & bare.keys()


@every_api
async def test_a_tool_of_any_name_and_schema(spec):
    name = "files.read " + "x" * 70
    schema = {"oneOf": [{"properties": {"path": {"type": "string"}}}]}

    def answer(body):
        declared = body["tools"][0]
        return Answer(calls=[(declared.get("function", declared)["name"], {"path": "a"})])

    async with served(spec, answer) as (model, _):
        tools = [tool(name, schema), tool(name + "y", {})]
        reply = await model.reply(prompt(tools=tools))
        await model.reply(prompt(reply, *results(reply), tools=tools))
    assert reply.calls[0].tool == name


@every_api
async def test_a_models_own_limit_on_an_answer_is_found_once(spec):
    def answer(body):
        if (asked := answer_limit(body)) > 4096:
            return Failure(400, f"max_tokens: {asked} > 4096, which is the maximum allowed")
        return Answer("Hi.")

    async with served(spec, answer) as (model, server):
        for tokens in (16_384, 32_768, 100):
            await model.reply(prompt(answer_tokens_max=tokens))
    assert [answer_limit(body) for body in server.requests] == [16_384, 8192, 4096, 4096, 100]


@pytest.mark.parametrize(("room", "asked"), [(9000, [16_384, 8192, 16_384]), (900, None)])
async def test_an_answer_is_shortened_to_the_room_that_one_prompt_leaves(room, asked):
    def answer(body):
        if len(body["messages"]) > 2 and (tokens := answer_limit(body)) > room:
            return Failure(400, f"Maximum context length is 30000 tokens ({tokens} in the output)")
        return Answer("Hi.")

    async with served(CHAT, answer) as (model, server):
        long = prompt(Reply("Long."), Note("On."))
        if asked:
            await model.reply(long)
            await model.reply(prompt())
            assert [answer_limit(body) for body in server.requests] == asked
        else:
            with pytest.raises(ModelFailure) as raised:
                await model.reply(long)
            assert (raised.value.fault, len(server.requests)) == (Fault.TOO_LONG, 5)


@pytest.mark.parametrize(
    ("spec", "field"),
    [(CHAT, "stream_options"), (CHAT, "prompt_cache_key"), (RESPONSES, "include")],
)
async def test_an_optional_field_that_a_server_refuses_is_left_out(spec, field):
    def answer(body):
        return Failure(400, f"Unknown parameter: '{field}'.") if field in body else Answer("Hi.")

    async with served(spec, answer) as (model, server):
        for _ in range(2):
            await model.reply(prompt(cache_key="k"))
    assert [field in body for body in server.requests] == [True, False, False]


@pytest.mark.parametrize("spec", [CHAT, RESPONSES])
async def test_the_cache_key_is_sent_and_fits(spec):
    async with served(spec, Answer("Hi.")) as (model, server):
        for key in ("session", "s" * 100, "s" * 100):
            await model.reply(prompt(cache_key=key))
    short, long, again = (body["prompt_cache_key"] for body in server.requests)
    assert (short, long) == ("session", again)


@every_api
async def test_a_cancelled_reply_hangs_up_and_leaves_the_model_usable(spec):
    async with served(spec, Answer("Once upon", breaks="silence"), Answer("Hi.")) as (
        model,
        server,
    ):
        begun = asyncio.Event()
        task = asyncio.create_task(model.reply(prompt(), lambda _: begun.set()))
        await begun.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        await asyncio.wait_for(server.hung_up.wait(), 10)
        assert (await model.reply(prompt())).text == "Hi."


async def test_a_listeners_own_error_is_not_taken_for_the_models():
    def listener(text):
        raise BrokenPipeError

    async with served(CHAT, Answer("Hi.")) as (model, _):
        with pytest.raises(BrokenPipeError):
            await model.reply(prompt(), listener)


async def test_one_model_serves_many_at_once():
    async with served(CHAT, lambda body: Answer(body["messages"][0]["content"])) as (model, _):
        systems = [f"You are number {number} of twenty." for number in range(20)]
        replies = await asyncio.gather(*(model.reply(prompt(system=each)) for each in systems))
    assert [reply.text for reply in replies] == systems
