"""The bill and the fallback over real providers, judged by what the server saw."""

import asyncio
from contextlib import asynccontextmanager
from datetime import date

import pytest

from sion.agent.billing.entries import Tally
from sion.agent.billing.prices import Prices
from sion.agent.models import Fault, ModelFailure, open_model
from sion.agent.models.fallback import Cooldowns, Fallback
from tests.agent.billing.rigs import PROMPT, WORST, metered
from tests.model_servers import Answer, Failure, Stream, in_turn, model_server

OVERLOADED = Failure(529, "Overloaded", "overloaded_error")


@pytest.fixture
def served(bill, clock, monkeypatch):
    @asynccontextmanager
    async def serve(answer, *specs, **more):
        """Yields the models as one, the server, and the text and lines that a person would see."""
        async with model_server(answer) as server:
            server.stand_in(monkeypatch)
            models, seen = [metered(bill, open_model(spec), **more) for spec in specs], []
            fallback = Fallback(models, Cooldowns(clock), seen.append, clock.sleep)
            try:
                yield fallback, server, seen
            finally:
                await fallback.close()

    return serve


async def tallies(bill):
    return await bill.read(lambda books: {line.model: line.tally for line in books.lines(date.min)})


async def test_a_stated_wait_is_kept_and_the_refusal_is_free(served, bill, clock):
    start = clock()
    throttled = Failure(429, "Slow down.", "rate_limit_error", headers={"Retry-After": "11"})
    async with served(in_turn(throttled, Answer("Hi.")), "local:a") as (model, _, seen):
        await model.reply(PROMPT)
    assert clock() - start == 11
    assert "Slow down." in seen[0]
    assert await tallies(bill) == {"local:a": Tally(calls=1, cost=5, input=10, output=5)}


@pytest.mark.parametrize("first", [OVERLOADED, Answer("Half", breaks=OVERLOADED)])
async def test_overload_reaches_the_fallback(served, bill, first):
    async with served(in_turn(first, Answer("Whole")), "local:a", "local:b") as (model, _, seen):
        reply = await model.reply(PROMPT, seen.append)
    *void, notice, text = seen
    assert (reply.text, reply.model, text) == ("Whole", "local:b", "Whole")
    assert "Overloaded" in notice
    assert notice.endswith("(trying local:b)")
    assert void == ([] if first is OVERLOADED else ["Half"])
    assert await bill.session_cost("s1") == 5 + WORST * len(void)


START = {"type": "message_start", "message": {"usage": {"input_tokens": 7}}}
THINKING = {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking"}}


def error(kind):
    return {"type": "error", "error": {"type": kind}}


@pytest.mark.parametrize(
    ("events", "cost"),
    [
        ([error("overloaded_error")], 0),
        ([START, error("overloaded_error")], 7),
        ([START, THINKING, error("rate_limit_error")], 7 + WORST),
        ([START], 7 + WORST),
    ],
)
async def test_a_broken_stream_costs_the_most_that_it_leaves_possible(served, bill, events, cost):
    answers = in_turn(Stream(events), Answer("Whole"))
    async with served(answers, "anthropic:a", prices=Prices(["1,1"])) as (model, _, _):
        await model.reply(PROMPT)
    assert await bill.session_cost("s1") == cost + 15


async def test_a_stopped_call_keeps_the_prompts_count_and_the_longest_answer(served, bill):
    answers, heard = in_turn(Answer("Half", breaks="silence")), asyncio.Event()
    async with served(answers, "anthropic:a", prices=Prices(["1,1"])) as (model, _, _):
        call = asyncio.create_task(model.reply(PROMPT, lambda text: heard.set()))
        await heard.wait()
        call.cancel()
        await asyncio.wait([call])
    assert await tallies(bill) == {"anthropic:a": Tally(1, 10 + WORST, 1, 10 + WORST)}


async def test_a_spent_quota_is_asked_once_and_named(served, bill):
    spent = Failure(429, "Your monthly quota is spent.", "insufficient_quota")
    async with served(in_turn(spent), "local:a") as (model, server, seen):
        with pytest.raises(ModelFailure, match="monthly quota is spent") as raised:
            await model.reply(PROMPT)
    assert (raised.value.fault, len(server.requests), seen) == (Fault.DENIED, 1, [])
    assert await tallies(bill) == {}
