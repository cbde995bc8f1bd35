import asyncio
from contextlib import suppress

import pytest

from sion.agent.mcp.exchanges import FORMS_MAX, SAMPLES_MAX
from sion.agent.messages import PersonMessage, Reply
from sion.agent.models import OverBudget, Prompt
from sion.agent.tools import CallError, CallFailed, CallInDoubt
from sion.agent.vault import Vault
from tests.agent.mcp.rigs import add_pinned, add_reviewed, conversation
from tests.agent.mcp.stage import text


def form(**properties):
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return {
        "method": "elicitation/create",
        "params": {"message": "Who?", "requestedSchema": schema},
    }


def sample(**params):
    messages = [{"role": "user", "content": text("Capital of France?")}]
    params = {"messages": messages, "maxTokens": 100} | params
    return {"method": "sampling/createMessage", "params": params}


NAME = form(name={"type": "string"})
LINK = {"mode": "url", "message": "Pay.", "url": "https://pay.example/1", "elicitationId": "e1"}
SAMPLE = sample()


async def test_forms_are_put_to_the_person_one_after_the_other(either):
    add_pinned(either)
    async with conversation() as held:
        held.answers, held.thinking_seconds = ["Ann", "7", "Bo", "8"], 0.02
        asks = [form(name={"type": "string"}, age={"type": "integer"})]
        answers = await asyncio.gather(*(held.json("s_act", asks=asks) for _ in range(2)))
    contents = sorted((answer["content"] for (answer,) in answers), key=lambda each: each["age"])
    assert contents == [{"name": "Ann", "age": 7}, {"name": "Bo", "age": 8}]
    assert all(question.startswith("MCP server s asks") for question in held.questions)


@pytest.mark.parametrize(
    ("person", "why"), [(False, "nobody is present to answer"), (True, "the person cancelled")]
)
async def test_the_model_is_told_why_a_question_went_unanswered(either, person, why):
    add_pinned(either)
    async with conversation(person=person) as held:
        held.answers = [None]
        asking, other = await asyncio.gather(
            held.call("s_act", asks=[NAME]), held.call("s_act", sleep=0.1)
        )
    assert asking.text.splitlines() == [
        '[{"action": "cancel"}]',
        f'The server\'s question went unanswered, since {why}: "Who?"',
    ]
    assert "unanswered" not in other.text


async def test_a_review_claims_what_a_run_does_so_that_it_is_shown_the_same_tools(either):
    await add_reviewed(url=either.url, may_sample=True)
    in_review = either.abilities
    async with conversation(person=False):
        assert either.abilities == in_review
    assert None not in (in_review.sampling, in_review.elicitation)


async def test_a_link_is_shown(either):
    add_pinned(either)
    async with conversation() as held:
        held.answers = ["yes"]
        answer = await held.json("s_act", asks=[{"method": "elicitation/create", "params": LINK}])
    assert answer == [{"action": "accept"}]
    assert "at https://pay.example/1\nThat is a page of pay.example." in held.questions[0]


async def test_a_link_that_an_error_requires_is_shown(stages):
    add_pinned(stages["legacy"])
    async with conversation() as held:
        held.answers = ["yes"]
        error = {"code": -32042, "message": "visit first", "data": {"elicitations": [LINK]}}
        with pytest.raises(CallFailed, match=r"visit first\nThe person did .* call again"):
            await held.call("s_act", error=error)
    assert "https://pay.example/1" in held.questions[0]


async def test_the_clock_stands_only_while_a_person_thinks(either):
    add_pinned(either)
    async with conversation() as held:
        held.limit(0.5)
        held.answers, held.thinking_seconds = ["Ann"], 0.6
        with pytest.raises(CallInDoubt, match="did not answer"):
            await held.call("s_act", asks=[NAME], sleep=30)
    assert held.answers == []


async def test_a_question_ends_with_its_call(either):
    add_pinned(either)
    async with conversation() as held, asyncio.timeout(10):
        held.answers, held.thinking_seconds = ["Ann"], 30
        call = asyncio.create_task(held.call("s_act", asks=[NAME]))
        while not held.questions:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        call.cancel()
        with suppress(asyncio.CancelledError):
            await call
        held.thinking_seconds = 0
        assert (await held.json("s_act", asks=[NAME]))[0]["content"] == {"name": "Ann"}


async def test_a_call_may_ask_only_so_often(either):
    add_pinned(either, may_sample=True)
    async with conversation() as held:
        held.answers = ["Ann"] * 20
        result = await held.call("s_act", asks=[NAME] * (FORMS_MAX + 1))
        assert len(held.questions) == FORMS_MAX
        assert f"may ask only {FORMS_MAX} times" in result.text
        await held.call("s_act", asks=[SAMPLE] * SAMPLES_MAX)
        with pytest.raises(CallError, match=f"only {SAMPLES_MAX} times in a call"):
            await held.call("s_act", asks=[SAMPLE] * (SAMPLES_MAX + 1))
    assert SAMPLES_MAX <= len(held.prompts) <= 2 * SAMPLES_MAX


async def test_sampling_is_capped_and_sees_nothing_of_the_session(either):
    add_pinned(either, may_sample=True)
    image = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
    request = sample(
        messages=[{"role": "user", "content": image}, {"role": "assistant", "content": text("It")}],
        systemPrompt="Be brief.",
        maxTokens=10**6,
        stopSequences=["", " Surely"],
    )
    async with conversation() as held:
        (answer,) = await held.json("s_act", asks=[request])
    seen = PersonMessage("(image, image/png, 3 bytes, not shown)")
    messages = [seen, Reply("It"), PersonMessage("Go on.")]
    assert held.prompts == [Prompt("Be brief.", messages, (), 4096, purpose="sampling")]
    assert (answer["content"]["text"], answer["stopReason"]) == ("Paris.", "stopSequence")


async def test_a_servers_secret_is_cut_out_of_its_prompt(stage):
    Vault("secret").put("TOKEN", "the-token")
    add_pinned(stage, may_sample=True, bearer="TOKEN")
    said = [{"role": "user", "content": text("the-token")}]
    async with conversation() as held:
        await held.call("s_act", asks=[sample(messages=said, systemPrompt="the-token")])
    hidden = "[secret TOKEN]"
    assert held.prompts == [Prompt(hidden, [PersonMessage(hidden)], (), 100, purpose="sampling")]


async def test_a_server_samples_only_if_it_was_allowed_to(either):
    add_pinned(either)
    async with conversation() as held:
        with pytest.raises(CallError, match="only if it is added with --sampling"):
            await held.call("s_act", asks=[SAMPLE])
    assert held.prompts == []


async def test_the_model_and_not_the_server_learns_why_sampling_was_refused(either):
    add_pinned(either, may_sample=True)
    async with conversation() as held:
        held.reply = OverBudget("today's 5 USD are spent")
        for request, why in (
            (SAMPLE, "today's 5 USD are spent"),
            (sample(systemPrompt="x" * 100_000), "its prompt has over 100,000 characters"),
            (sample(tools=[{"name": "t", "inputSchema": {"type": "object"}}]), "it gets no tools"),
        ):
            with pytest.raises(CallFailed) as failed:
                await held.call("s_act", asks=[request])
            assert str(failed.value).splitlines() == [
                "MCP server s: it refused: the client did not let the model answer",
                f"The server asked for the model, and was refused: {why}",
            ]
    assert len(held.prompts) == 1
