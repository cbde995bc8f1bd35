import asyncio
from dataclasses import replace
from datetime import date

import pytest

from sion.agent.billing.budgets import Period
from sion.agent.billing.entries import Tally
from sion.agent.billing.prices import Prices
from sion.agent.messages import PersonMessage, Usage
from sion.agent.models import Fault, ModelFailure, OverBudget
from tests.agent.billing.rigs import BOSS, CHILD, PROMPT, WORST, Stub, metered, under_way

ESTIMATE = Tally(calls=1, cost=WORST, estimated_calls=1, estimated_cost=WORST)
NO_PRICES = Prices()


async def tallies(bill):
    return await bill.read(lambda books: [line.tally for line in books.lines(date.min)])


async def test_it_stands_for_its_model(bill):
    pieces = []
    model = metered(bill, inner := Stub(1))
    reply = await model.reply(PROMPT, pieces.append)
    await model.close()
    assert (model.name, model.spec, reply.text) == ("local:stub", None, "Hi.")
    assert (pieces, inner.closed) == (["Hi."], True)


async def test_the_real_price_replaces_the_worst_case(bill):
    call = await under_way(bill, model := Stub(Usage(1, 20, 300, 4000)))
    assert await tallies(bill) == [ESTIMATE]
    model.may_answer.set()
    await call
    assert await tallies(bill) == [
        Tally(calls=1, cost=20, input=1, output=20, cache_read=300, cache_write=4000)
    ]


@pytest.mark.parametrize("usage", [None, Usage(), Usage(output=5), Usage(10, -5)], ids=str)
async def test_a_reply_without_a_true_count_stays_at_its_worst_case(bill, usage):
    await metered(bill, Stub(usage)).reply(PROMPT)
    assert await tallies(bill) == [ESTIMATE]


@pytest.mark.parametrize(
    ("error", "left"),
    [
        (ModelFailure("throttled", Fault.BUSY), []),
        (ModelFailure("cut short", Fault.BUSY, may_be_billed=True), [ESTIMATE]),
        (RuntimeError("a bug"), [ESTIMATE]),
    ],
    ids=str,
)
async def test_only_a_failure_that_cannot_have_been_billed_is_free(bill, error, left):
    with pytest.raises(type(error)):
        await metered(bill, Stub(error)).reply(PROMPT)
    assert await tallies(bill) == left
    assert await bill.session_cost("s1") == WORST * len(left)


async def test_a_cancelled_call_stays_and_is_not_waited_for(bill, clock):
    await bill.set_budgets(BOSS, {Period.DAY: WORST})
    call, start = await under_way(bill, Stub(1)), clock()
    call.cancel()
    await asyncio.wait([call])
    with pytest.raises(OverBudget, match="0 is left"):
        await metered(bill, Stub(1)).reply(PROMPT)
    assert (await tallies(bill), clock()) == ([ESTIMATE], start)


async def test_usage_past_the_reservation_counts_in_full(bill):
    await bill.set_budgets(BOSS, {Period.DAY: 2 * WORST})
    model = metered(bill, Stub(5 * WORST))
    await model.reply(PROMPT)
    assert await bill.session_cost("s1") == 5 * WORST
    with pytest.raises(OverBudget, match="and 0 is left"):
        await model.reply(PROMPT)
    await metered(bill, Stub(1), prices=Prices(["0,0"])).reply(PROMPT)


async def test_without_a_budget_a_model_needs_no_price(bill):
    model = metered(bill, Stub(7), prices=NO_PRICES)
    await model.check()
    await model.reply(PROMPT)
    assert await tallies(bill) == [Tally(calls=1, unpriced_calls=1, input=10, output=7)]


@pytest.mark.parametrize("whose", ["the run's", "its own", "its parent's"])
async def test_any_budget_refuses_a_model_of_unknown_price(bill, whose):
    run_budget = 10**9 if whose == "the run's" else None
    model = metered(bill, inner := Stub(1), CHILD, BOSS, prices=NO_PRICES, run_budget=run_budget)
    if not run_budget:
        await bill.set_budgets(CHILD if whose == "its own" else BOSS, {Period.MONTH: 10**9})
    advice = "local:stub is unknown.* --model-price local:stub=IN,OUT; --model-price 0,0 says"
    for attempt in (model.check, lambda: model.reply(PROMPT)):
        with pytest.raises(OverBudget, match=advice):
            await attempt()
    assert inner.calls == 0


async def test_a_script_is_free_and_writes_nothing(bill, sion_home):
    await bill.set_budgets(BOSS, {Period.DAY: 0})
    before = (sion_home / "agents/bill/data.mdb").read_bytes()
    model = metered(bill, Stub(None, name="script:/a.json"))
    await model.check()
    await model.reply(PROMPT)
    assert (sion_home / "agents/bill/data.mdb").read_bytes() == before


async def test_a_long_session_stays_usable_from_run_to_run(bill, keys):
    """By bytes alone, its next call would have to reserve more than the whole budget."""
    prompt = replace(PROMPT, messages=[PersonMessage("word " * 140_000)], answer_tokens_max=16_384)
    sonnet = Stub(Usage(cache_read=150_000, output=100), name="anthropic:claude-sonnet-4-5")
    prices = Prices()
    await metered(bill, sonnet, prices=prices).reply(prompt)
    await bill.set_budgets(BOSS, {Period.DAY: 1_000_000})
    longer = replace(prompt, messages=[*prompt.messages, PersonMessage("And?")])
    await metered(bill, sonnet, prices=prices, run="r2").reply(longer)
    with pytest.raises(OverBudget, match=r"up to 5\.6"):
        await metered(bill, sonnet, prices=prices).reply(replace(longer, system="Another."))
