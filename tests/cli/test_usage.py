import asyncio
import json
import socket
import time

import pytest

from sion.agent.billing.bill import Bill
from sion.agent.billing.budgets import Period, next_start, utc_day
from sion.agent.billing.prices import Prices
from sion.agent.messages import Usage
from sion.agent.models import Prompt
from tests.agent.billing.rigs import BOSS, CHILD, OTHER, PROMPT, Clock, Stub, metered
from tests.commands import invoke


@pytest.fixture
def billed(monkeypatch):
    """A bill on 2027-03-30, and a node's address at which nothing listens."""
    clock, open_bill = Clock(), Bill.open

    async def fill():
        async with open_bill(clock=clock) as bill:
            await bill.set_budgets(BOSS, {Period.DAY: 5_000_000})
            clock.set("2027-02-28T12:00Z")
            await metered(bill, Stub(1), OTHER).reply(PROMPT)
            clock.set("2027-03-24T12:00Z")
            await metered(bill, Stub(7), OTHER, wallet="boss", prices=Prices()).reply(PROMPT)
            clock.set("2027-03-30T12:00Z")
            big = Stub(Usage(1200, 900, 30_000, 400), name="local:big")
            await metered(bill, big, profile="assistant").reply(PROMPT)
            child = metered(bill, Stub(None), CHILD, BOSS, wallet="child", session="s2")
            await child.reply(Prompt("", [], answer_tokens_max=2000, purpose="compaction"))

    asyncio.run(fill())
    monkeypatch.setattr(Bill, "open", lambda: open_bill(clock=clock))
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        monkeypatch.setenv("SION_NODE", f"http://127.0.0.1:{held.getsockname()[1]}")
        yield


def costs(options, by):
    groups = json.loads(invoke(f"agent usage --json --by {by} {options}").out)["groups"]
    return [(group[by], group["cost"]) for group in groups]


def test_an_empty_bill():
    assert invoke("agent usage --since all").lines == ["no model calls"]


def test_where_the_money_went(billed):
    assert invoke("agent usage").lines == [
        "model calls since 2027-03-01 (UTC)",
        "model       calls  input  cache read  cache write  output         USD",
        "local:stub      2     10           0            0       7  ~?0.002000",
        "local:big       1  1,200      30,000          400     900    0.000900",
        "total           3  1,210      30,000          400     907  ~?0.002900",
        "~ 0.002 USD is the worst case of 1 call under way, cut short or with no tokens reported",
        "? leaves out 1 call of unknown price; --model-price gives one",
        "boss (b055b055): 5 USD a day, 0.0029 used, 4.9971 left until 2027-03-31 00:00 UTC",
    ]


def test_each_way_to_sum(billed):
    assert costs("", "purpose") == [("compaction", 2000), ("turn", 900)]
    assert costs("", "session") == [("s2", 2000), ("s1", 900)]
    assert costs("", "agent") == [(CHILD, 2000), (BOSS, 900), (OTHER, 0)]
    assert costs("", "profile") == [(None, 2000), ("assistant", 900)]
    assert invoke("agent usage --by Agent").lines[2].startswith("child (c41dc41d)  ")


def test_each_way_to_start(billed):
    days = [("2027-02-28", 1), ("2027-03-24", 0), ("2027-03-30", 2900)]
    for since, first in [("all", 0), ("2027-02-28", 0), ("7d", 1), ("'6 Days'", 2), ("today", 2)]:
        assert costs(f"--since {since}", "day") == days[first:]
    for since in ("0d", "2027-02-30", "yesterweek", "''"):
        assert "is not a day to start from" in invoke(f"agent usage --since {since}", code=1).err


def test_an_agent_is_found_without_a_node(billed):
    assert costs("Boss", "agent") == costs(BOSS[:8], "agent") == [(CHILD, 2000), (BOSS, 900)]
    assert costs("child", "agent") == [(CHILD, 2000)]
    assert "2 agents on the bill start with b055" in invoke("agent usage b055", code=1).err
    for text in ("nobody", "c4", ""):
        error = invoke("agent usage", text, code=1).err
        assert f"the bill names no agent {text!r}, and cannot reach a node" in error


def test_budgets_are_set_and_lifted_without_a_node(billed):
    assert invoke("agent model-budget boss $0.001/Month").lines == [
        "boss (b055b055): 5 USD a day, 0.0029 used, 4.9971 left until 2027-03-31 00:00 UTC",
        "boss (b055b055): 0.001 USD a month, 0.0029 used, 0 left until 2027-04-01 00:00 UTC",
    ]
    assert json.loads(invoke("agent model-budget boss none/month --json").out) == [
        {
            "agent": BOSS,
            "wallet": "boss",
            "period": "day",
            "budget": 5_000_000,
            "used": 2900,
            "left": 4_997_100,
            "resets": "2027-03-31",
        }
    ]
    assert "a run's budget" in invoke("agent model-budget boss 9/day 1/run", code=1).err
    assert "not a model budget" in invoke("agent model-budget boss 9/week", code=1).err
    assert "5 USD a day" in invoke("agent model-budget boss").out
    assert "has no model budget" in invoke("agent model-budget boss none").out


async def test_a_node_names_an_agent_that_the_bill_has_not_seen(sion):
    assert "not an agent" in (await sion("agent model-budget alice 5/day", code=1)).err
    agent = (await sion("agent register alice helper")).id_of("agent")
    first = next_start(Period.MONTH, utc_day(time.time()))
    assert (await sion("agent model-budget helper 5/month")).lines == [
        f"helper ({agent[:8]}): 5 USD a month, 0 used, 5 left until {first} 00:00 UTC"
    ]
    async with Bill.open() as bill:
        assert await bill.budgets(agent) == {Period.MONTH: 5_000_000}
