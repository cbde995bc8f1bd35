from datetime import date

import pytest

from sion.agent.billing.budgets import Period, next_start, parse_budgets
from sion.errors import SionError

RUN, DAY, MONTH = Period


@pytest.mark.parametrize(
    ("texts", "budgets"),
    [
        ([], {}),
        (["5/day", "0.5/run", "100/month"], {DAY: 5_000_000, RUN: 500_000, MONTH: 100_000_000}),
        ([" $5.00 / Day\r\n", "5 usd/DAY"], {DAY: 5_000_000}),
        (["0/day"], {DAY: 0}),
        (["None / day"], {DAY: None}),
        ([" NONE "], {RUN: None, DAY: None, MONTH: None}),
        (["1/day", "none"], {RUN: None, DAY: 1_000_000, MONTH: None}),
    ],
)
def test_budgets_as_people_write_them(texts, budgets):
    assert parse_budgets(texts) == budgets


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["5"], "write USD and a period"),
        ([""], "write USD and a period"),
        (["5/week"], "5/day, 0.5/run or 100/month"),
        (["5/day/day"], "not a model budget"),
        (["/day"], "not an amount"),
        (["inf/day"], "not an amount"),
        (["-5/day"], "negative"),
        (["1,5/day"], "ambiguous"),
        (["0.0000001/day"], "too precise"),
        (["5/day", "6/day"], "two model budgets are given for a day"),
        (["none/day", "6/day"], "two model budgets"),
    ],
)
def test_a_bad_budget_is_refused(texts, cause):
    with pytest.raises(SionError, match=cause):
        parse_budgets(texts)


@pytest.mark.parametrize(
    ("period", "day", "start"),
    [
        (DAY, "2027-12-31", "2028-01-01"),
        (MONTH, "2027-01-31", "2027-02-01"),
        (MONTH, "2028-02-01", "2028-03-01"),
        (MONTH, "2027-12-15", "2028-01-01"),
    ],
)
def test_when_a_budget_resets(period, day, start):
    assert next_start(period, date.fromisoformat(day)).isoformat() == start
