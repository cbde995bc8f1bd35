"""Against a real server. docs/models.md says how to start one."""

import os

import pytest

from sion.agent.messages import CallResult, PersonMessage
from sion.agent.models import Fault, ModelFailure, Prompt
from sion.agent.tools import object_schema
from tests.agent.models.remotes import opened, reloaded, tool

NAME = os.environ.get("SION_TEST_LOCAL_MODEL")
pytestmark = pytest.mark.skipif(not NAME, reason="SION_TEST_LOCAL_MODEL names no local model")

SYSTEM = "You are a helpful assistant."
CITY = {"type": "string", "pattern": r"\S", "maxLength": 4000}
WEATHER = tool("get_weather", object_schema(city=CITY), "Gets a city's weather.")


@pytest.fixture
async def model():
    async with opened(f"local:{NAME}", {}) as model:
        yield model


def asking(text, **more):
    return Prompt(SYSTEM, [PersonMessage(text)], **more)


async def test_text_streams_and_is_counted(model):
    pieces = []
    reply = await model.reply(asking("What is the capital of France?"), pieces.append)
    assert "Paris" in reply.text
    assert len(pieces) > 1
    assert "".join(pieces) == reply.text
    assert not reply.cut_off
    assert reply.usage.input + reply.usage.cache_read > 10
    assert reply.usage.output >= len(pieces)


async def test_calls_and_their_results(model):
    task = PersonMessage("What is the weather in Oslo and in Lima?")
    reply = reloaded(await model.reply(Prompt(SYSTEM, [task], [WEATHER])))
    degrees = {"Oslo": "17", "Lima": "23"}
    assert [call.input for call in reply.calls] == [{"city": city} for city in degrees]
    results = [CallResult(c.id, "ok", f"{degrees[c.input['city']]} degrees") for c in reply.calls]
    last = await model.reply(Prompt(SYSTEM, [task, reply, *results], [WEATHER]))
    assert all(figure in last.text for figure in degrees.values())
    assert last.usage.cache_read > 0


async def test_an_answer_is_cut_off(model):
    reply = await model.reply(asking("Tell me a long story.", answer_tokens_max=8))
    assert (reply.cut_off, reply.usage.output) == (True, 8)


async def test_a_call_that_is_cut_off_has_no_input(model):
    question = "What is the weather in Oslo?"
    whole = await model.reply(asking(question, tools=[WEATHER]))
    tokens = whole.usage.output - 5
    reply = await model.reply(asking(question, tools=[WEATHER], answer_tokens_max=tokens))
    assert reply.cut_off
    assert [bool(call.unreadable) for call in reply.calls] == [True]


async def test_a_prompt_beyond_the_context(model):
    with pytest.raises(ModelFailure) as raised:
        await model.reply(asking("one two three " * 100_000))
    assert raised.value.fault is Fault.TOO_LONG
