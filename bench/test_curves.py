"""How a solo node's latency grows with its load, and how its throughput falls with its state."""

import shutil

import uvloop

from bench.ledgers import AGENTS, PAYEES, ROUNDS, Ledger
from bench.plots import draw
from sion.client import Client
from sion.ledger.transactions import BATCH_MAX
from sion.ops import load
from sion.ops.workload import Shape
from tests.commands import devnet_process

SHARES_OF_CAPACITY = (0.02, 0.1, 0.25, 0.5, 0.7, 0.85, 1, 1.2)
POINT_SECONDS = 4
REQUEST_BATCHES = 4
REQUESTS_OPEN = 160
"""Just under what the node's queue holds, so that no wait for a Retry-After is in the figures."""
ACCOUNTS = (100_000, 300_000, 1_000_000, 3_000_000)


def offer(ledger, rate=None):
    """To a node that has just started, each request at its time whether or not others wait."""
    envelopes = [envelope for request, _ in ledger.requests for envelope in request]
    starts = range(0, len(envelopes) - REQUEST_BATCHES, REQUEST_BATCHES)
    payments = REQUEST_BATCHES * BATCH_MAX
    requests = [(envelopes[at : at + REQUEST_BATCHES], payments) for at in starts]
    requests = requests[: int(rate * POINT_SECONDS / payments)] if rate else requests
    measured = load.Measurement()

    async def drive(url):
        async with Client(url) as client:
            await load.drive(client, load.from_list(requests), measured, REQUESTS_OPEN, rate)

    with devnet_process(ledger.fresh_copy()) as node:
        uvloop.run(drive(node.url))
    assert measured.paid == payments * len(requests), measured.refused
    return measured


def test_latency_curve(report, batches, plots):
    capacity = offer(batches).payments_per_second
    runs = [offer(batches, share * capacity) for share in SHARES_OF_CAPACITY]
    lines = {
        name: [(run.payments_per_second, run.latency_ms(percentile)) for run in runs]
        for name, percentile in (("median", 50), ("99th percentile", 99))
    }
    labels = "Latency as the load rises", "Payments a second, over HTTP", "ms"
    draw(plots / "latency.svg", *labels, lines, log="y")
    medians = (f"{ms:.0f} ms at {rate:,.0f}" for rate, ms in lines["median"])
    report.note("latency_curve", ", ".join(medians))


def test_state_curve(report, batches, plots, tmp_path):
    points = [(PAYEES, batches.work().median_rate(ROUNDS))]
    for accounts in ACCOUNTS:
        ledger = Ledger(tmp_path / "ledger", Shape(AGENTS, accounts))
        ledger.sign_enough(400_000)
        points.append((accounts, ledger.work().median_rate(ROUNDS)))
        shutil.rmtree(tmp_path / "ledger")
    labels = "Throughput as the state grows", "Accounts that are paid", "Payments a second"
    draw(plots / "state.svg", *labels, {"": points}, log="x")
    report.note("state_curve", ", ".join(f"{rate:,.0f} among {size:,}" for size, rate in points))
