import asyncio
import stat

import pytest

from sion.agent.billing.bill import WAIT_SECONDS_MAX, Bill
from sion.agent.billing.books import AGENTS, BILL_VERSION, TABLES
from sion.agent.billing.budgets import Period
from sion.agent.models import OverBudget
from sion.store.files import StoreError
from sion.store.records import Records, Tables
from tests.agent.billing.rigs import (
    BOSS,
    CHILD,
    OTHER,
    PROMPT,
    WORST,
    Stub,
    metered,
    payer,
    under_way,
)

RUN, DAY, MONTH = Period


async def used(bill, *agents):
    return {each.period: each.used for each in await bill.standings(payer(*agents))}


async def calls_until_refused(model):
    for made in range(100):
        try:
            await model.reply(PROMPT)
        except OverBudget as refusal:
            return made, str(refusal)
    raise AssertionError("it was never refused")


async def test_budgets_stay_with_the_agent_until_they_are_changed():
    async with Bill.open() as bill:
        assert await bill.set_budgets(BOSS, {DAY: 5, MONTH: 9, RUN: 1})
        assert not await bill.set_budgets(BOSS, {DAY: 5})
        assert not await bill.set_budgets(BOSS, {})
    async with Bill.open() as bill:
        assert await bill.budgets(BOSS) == {DAY: 5, MONTH: 9}
        assert await bill.budgets(OTHER) == {}
        assert await bill.set_budgets(BOSS, {DAY: 0, MONTH: None})
        assert await bill.budgets(BOSS) == {DAY: 0}


async def test_a_refusal_gives_the_figures_and_the_ways_out(bill):
    await bill.set_budgets(BOSS, {DAY: 2000})
    model = Stub(250)
    assert await calls_until_refused(metered(bill, model)) == (
        5,
        "a call to local:stub may cost up to 0.001 USD, and 0.00075 is left of boss's model budget "
        "of 0.002 USD a day; wait until it resets at 00:00 UTC on 2027-03-31, or raise it with "
        "`sion agent model-budget boss USD/day`, or lower --max-tokens, since the longest answer "
        "is reserved",
    )
    assert model.calls == 5


async def test_waiting_is_not_advised_for_a_call_that_never_fits(bill):
    await bill.set_budgets(BOSS, {DAY: WORST - 1})
    made, refusal = await calls_until_refused(metered(bill, Stub(1)))
    assert made == 0
    assert "wait" not in refusal


async def test_days_and_months_start_afresh(bill, clock):
    await bill.set_budgets(BOSS, {DAY: 2 * WORST, MONTH: 3 * WORST})
    model = metered(bill, Stub(WORST))
    assert (await calls_until_refused(model))[0] == 2
    clock.set("2027-03-30T23:59:59Z")
    assert (await calls_until_refused(model))[0] == 0
    clock.set("2027-03-31T00:00Z")
    made, refusal = await calls_until_refused(model)
    assert made == 1
    assert "a month; wait until it resets at 00:00 UTC on 2027-04-01" in refusal
    clock.set("2027-04-01T00:00Z")
    assert (await calls_until_refused(model))[0] == 2


async def test_of_two_spent_budgets_the_one_that_resets_later_is_named(bill):
    await bill.set_budgets(BOSS, {DAY: WORST, MONTH: WORST})
    _, refusal = await calls_until_refused(metered(bill, Stub(WORST), run_budget=WORST))
    assert "a month" in refusal


async def test_a_call_over_midnight_belongs_to_the_day_it_began(bill, clock):
    await bill.set_budgets(BOSS, {DAY: WORST, MONTH: WORST})
    clock.set("2027-03-31T23:59:59Z")
    call = await under_way(bill, model := Stub(100))
    clock.set("2027-04-01T00:00:01Z")
    model.may_answer.set()
    await call
    assert await used(bill) == {DAY: 0, MONTH: 0}
    clock.set("2027-03-31T12:00Z")
    assert await used(bill) == {DAY: 100, MONTH: 100}


async def test_a_budget_counts_what_was_spent_before_it_was_set(bill):
    model = metered(bill, Stub(WORST))
    await model.reply(PROMPT)
    await bill.set_budgets(BOSS, {DAY: 2 * WORST})
    assert (await calls_until_refused(model))[0] == 1


async def test_a_subagent_spends_from_every_budget_above_it(bill):
    await bill.set_budgets(BOSS, {DAY: 3 * WORST})
    await bill.set_budgets(CHILD, {DAY: 2 * WORST})
    child = metered(bill, Stub(WORST), CHILD, BOSS, wallet="child")
    made, refusal = await calls_until_refused(child)
    assert (made, "child's model budget" in refusal) == (2, True)
    await bill.set_budgets(CHILD, {DAY: None})
    made, refusal = await calls_until_refused(child)
    assert (made, "model-budget b055b055 USD/day" in refusal) == (1, True)
    assert (await calls_until_refused(metered(bill, Stub(1), run="r2")))[0] == 0
    await metered(bill, Stub(1), OTHER).reply(PROMPT)


async def test_a_run_and_its_subagents_share_its_budget(bill):
    budget = {"run_budget": 3 * WORST}
    await metered(bill, Stub(WORST), **budget).reply(PROMPT)
    child = metered(bill, Stub(WORST), CHILD, BOSS, session="s2", sessions_above=("s1",), **budget)
    made, refusal = await calls_until_refused(child)
    assert made == 2
    assert "this run's model budget of 0.003 USD a run; go on in a new run" in refusal
    assert [await bill.session_cost(each) for each in ("s1", "s2", "s3")] == [3000, 2000, 0]
    assert (await calls_until_refused(metered(bill, Stub(WORST), run="r2", **budget)))[0] == 3


@pytest.mark.parametrize(("first_costs", "fits"), [(500, True), (501, False)])
async def test_a_call_waits_for_what_another_has_reserved(bill, clock, first_costs, fits):
    await bill.set_budgets(BOSS, {DAY: 1500})
    first, start = await under_way(bill, slow := Stub(first_costs)), clock()
    second = asyncio.create_task(metered(bill, model := Stub(1), run="r2").reply(PROMPT))
    while clock() < start + 1:
        await bill.budgets(BOSS)
    assert (model.calls, second.done()) == (0, False)
    slow.may_answer.set()
    outcomes = await asyncio.gather(first, second, return_exceptions=True)
    assert (model.calls, isinstance(outcomes[1], OverBudget)) == (fits, not fits)


async def test_no_call_waits_for_one_that_cannot_make_room(bill, clock):
    await bill.set_budgets(BOSS, {DAY: 1500})
    await metered(bill, Stub(600)).reply(PROMPT)
    other, start = await under_way(bill, slow := Stub(1), OTHER), clock()
    assert (await calls_until_refused(metered(bill, Stub(1))))[0] == 0
    assert clock() == start
    slow.may_answer.set()
    await other


async def test_the_wait_is_bounded(bill, clock, monkeypatch):
    monkeypatch.setattr("sion.agent.billing.bill.POLL_SECONDS", 60)
    await bill.set_budgets(BOSS, {DAY: WORST})
    first, start = await under_way(bill, slow := Stub(1)), clock()
    with pytest.raises(OverBudget, match=r"other calls have long held 0\.001 of it"):
        await metered(bill, Stub(1)).reply(PROMPT)
    assert clock() - start == WAIT_SECONDS_MAX
    slow.may_answer.set()
    await first


async def test_a_cancel_at_any_point_leaves_only_calls_that_were_made(bill, sion_home):
    await bill.set_budgets(BOSS, {DAY: 10**9})
    model, ended = Stub(WORST), False
    for steps in range(10_000):
        call = asyncio.create_task(metered(bill, model).reply(PROMPT))
        for _ in range(steps):
            await asyncio.sleep(0)
            await bill.budgets(BOSS)
        if ended := not call.cancel():
            break
        await asyncio.wait([call])
        assert call.cancelled()
        assert await used(bill) == {DAY: model.calls * WORST}
    assert ended
    assert await bill.read(lambda books: books.held()) == {}
    assert list((sion_home / "agents/bill/calls").iterdir()) == []


async def test_a_call_touches_as_many_records_after_a_long_history(bill, clock, monkeypatch):
    touched = []
    get, scan = Tables.get, Tables.scan
    monkeypatch.setattr(Tables, "get", lambda *given: touched.append(1) or get(*given))
    monkeypatch.setattr(
        Tables, "scan", lambda *given: (touched.append(1) or each for each in scan(*given))
    )
    await bill.set_budgets(BOSS, {DAY: 10**9, MONTH: 10**9})
    counts = set()
    for number in range(20):
        clock.seconds += 20_000
        touched.clear()
        await metered(bill, Stub(1), session=f"s{number}", run=f"r{number}").reply(PROMPT)
        counts.add(len(touched))
    assert len(counts) == 1


async def test_the_bill_is_its_owners_alone(bill, sion_home):
    call = await under_way(bill, model := Stub(1))
    modes = {stat.S_IMODE(path.stat().st_mode) for path in sion_home.rglob("*")}
    assert modes == {0o600, 0o700}
    model.may_answer.set()
    await call


async def test_a_newer_bill_is_refused(tmp_path):
    Records(tmp_path, BILL_VERSION + 1, TABLES).close()
    with pytest.raises(StoreError, match="upgrade sion"):
        async with Bill.open(tmp_path):
            pass


async def test_a_damaged_budget_lets_no_call_through(tmp_path):
    with Records(tmp_path, BILL_VERSION, TABLES) as records:
        records.write(lambda tables: tables.put(AGENTS, BOSS.encode(), b'{"budg'))
    async with Bill.open(tmp_path) as bill:
        with pytest.raises(StoreError, match="damaged"):
            await metered(bill, model := Stub(1)).reply(PROMPT)
    assert model.calls == 0
