"""The bill and the fallback over real providers, judged by what the server saw."""

from contextlib import asynccontextmanager
from datetime import date

import pytest

from sion.agent.billing.entries import Tally
from sion.agent.models import Fault, ModelFailure, open_model
from sion.agent.models.fallback import Cooldowns, Fallback
from tests.agent.billing.rigs import PROMPT, WORST, metered
from tests.model_servers import Answer, Failure, in_turn, model_server

OVERLOADED = Failure(529, "Overloaded", "overloaded_error")


@pytest.fixture
def served(bill, clock, monkeypatch):
    @asynccontextmanager
    async def serve(answer, *specs):
        """Yields the models as one, the server, and the text and lines that a person would see."""
        async with model_server(answer) as server:
            server.stand_in(monkeypatch)
            models, seen = [metered(bill, open_model(spec)) for spec in specs], []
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


async def test_a_spent_quota_is_asked_once_and_named(served, bill):
    spent = Failure(429, "Your monthly quota is spent.", "insufficient_quota")
    async with served(in_turn(spent), "local:a") as (model, server, seen):
        with pytest.raises(ModelFailure, match="monthly quota is spent") as raised:
            await model.reply(PROMPT)
    assert (raised.value.fault, len(server.requests), seen) == (Fault.DENIED, 1, [])
    assert await tallies(bill) == {}
