import json

import pytest

SMALL = "bench --agents 3 --payees 100 --json"


@pytest.mark.parametrize(
    "options", ["-n 1000 --pipeline 2", "-n 1000 --batch 1 --lattice-only --rate 5000"]
)
async def test_it_makes_every_payment_that_it_reports(sion, client, options):
    figures = json.loads((await sion(f"{SMALL} {options}")).out)
    assert (figures["payments"], figures["refused"]) == (1000, {})
    assert list(figures["latency_ms"]) == ["p50", "p90", "p99", "max"]
    paid, start, more = 0, 0, True
    while more:
        page = await client.events(start, 1000)
        paid += sum(event.kind == "agent.paid" for event in page.events)
        start, more = page.next, page.more
    assert paid == 1000


async def test_it_can_run_for_a_time_with_progress(sion):
    printed = await sion("bench --agents 2 --payees 10 -T 1.2 --pipeline 1")
    assert "progress: 1 s" in printed.err
    assert "signed on the clock" in printed.out


async def test_refused_payments_are_not_counted(sion, monkeypatch):
    monkeypatch.setattr("sion.ops.workload.BUDGET", 10_000)
    figures = json.loads((await sion(f"{SMALL} -n 1000", code=1)).out)
    assert figures["payments"] + figures["refused"]["budget_exceeded"] == 1000
    assert figures["payments"] < 300
