"""`sion bench`."""

import asyncio
import sys
from typing import Any

import click
from rich.console import Console
from rich.progress import Progress

from sion.cli.common import (
    Connected,
    connected,
    json_option,
    lattice_option,
    print_fields,
    print_json,
)
from sion.client import KeyPolicy
from sion.client.units import parse_duration_ms
from sion.ledger.transactions import BATCH_MAX
from sion.ops import load
from sion.ops.workload import Shape

_PAYMENTS_DEFAULT = 500_000
_SIGNATURES_DEFAULT_MAX = 10_000
_SIGNED_AHEAD_BYTES_MAX = 4 << 30
_PERCENTILES = {"p50": 50, "p90": 90, "p99": 99, "max": 100}


@click.command(context_settings={"show_default": True})
@click.option(
    "--payments",
    "-n",
    type=click.IntRange(1),
    help="How many, all signed before the clock starts.  [default: 500,000, or 10,000 batches]",
)
@click.option("--seconds", "-T", metavar="TIME", help="Run this long instead, signing as it goes.")
@click.option("--agents", default=64, type=click.IntRange(1, 100_000), help="How many pay.")
@click.option("--payees", default=10_000, type=click.IntRange(1, 10**7), help="How many are paid.")
@click.option(
    "--batch", default=BATCH_MAX, type=click.IntRange(1, BATCH_MAX), help="Payments a signature."
)
@click.option("--pipeline", default=16, type=click.IntRange(1, 128), help="Signatures a request.")
@click.option("--clients", "-c", default=16, type=click.IntRange(1, 100), help="Open requests.")
@click.option(
    "--rate", "-R", type=click.IntRange(1), help="Offer only this many payments a second."
)
@lattice_option
@json_option
@connected
async def bench(
    on: Connected,
    payments: int | None,
    seconds: str | None,
    agents: int,
    payees: int,
    batch: int,
    pipeline: int,
    clients: int,
    rate: int | None,
    policy: KeyPolicy,
    as_json: bool,
) -> None:
    """Load a devnet with agents' payments, and report throughput and latency.

    A payment counts once the node answers that it is verified, within its charter, durable and
    certified. The load's agents and blocks stay on the chain.
    """
    if payments and seconds:
        raise click.UsageError("give only one of --payments and --seconds")
    duration = parse_duration_ms(seconds) / 1000 if seconds else None
    payments = payments or min(_PAYMENTS_DEFAULT, _SIGNATURES_DEFAULT_MAX * batch)
    shape, measured = Shape(agents, payees, batch, policy), load.Measurement()
    if not duration and shape.signed_bytes(payments) > _SIGNED_AHEAD_BYTES_MAX:
        raise click.UsageError("that many signed payments would take over 4 GiB; use --seconds")

    console = Console(stderr=True, highlight=False, soft_wrap=True)
    console.print(f"setting up {agents:,} agents and {payees:,} payees")
    workload = await load.set_up(on.client, shape)
    if duration:
        requests = load.signed_as_sent(workload, pipeline, duration)
    else:
        console.print(f"signing {payments:,} payments")
        with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
            task = bar.add_task("signing", total=payments)
            signed = await load.sign_requests(
                workload, payments, pipeline, lambda count: bar.advance(task, count)
            )
        requests = load.from_list(signed)
    progress = asyncio.create_task(_report_progress(console, measured))
    try:
        await load.drive(on.client, requests, measured, clients, rate)
    finally:
        progress.cancel()
    if not measured.refused:
        await load.check_budgets(on.client, workload)

    if as_json:
        print_json(_figures(measured))
    else:
        _print_report(measured, shape, clients, pipeline, signed_ahead=not duration)
    if measured.refused:
        sys.exit(1)


async def _report_progress(console: Console, measured: load.Measurement) -> None:
    elapsed = paid = answered = 0
    while True:
        await asyncio.sleep(1)
        recent = load.Measurement(latencies_seconds=measured.latencies_seconds[answered:])
        elapsed += 1
        console.print(
            f"progress: {elapsed} s, {measured.paid - paid:,} payments/s, "
            f"median latency {recent.latency_ms(50):.1f} ms"
        )
        paid, answered = measured.paid, len(measured.latencies_seconds)


def _figures(measured: load.Measurement) -> dict[str, Any]:
    return {
        "payments": measured.paid,
        "refused": measured.refused,
        "seconds": round(measured.seconds, 3),
        "payments_per_second": round(measured.payments_per_second),
        "latency_ms": {
            name: round(measured.latency_ms(at), 2) for name, at in _PERCENTILES.items()
        },
    }


def _print_report(
    measured: load.Measurement, shape: Shape, clients: int, pipeline: int, signed_ahead: bool
) -> None:
    latency = (f"{name} {measured.latency_ms(at):.1f}" for name, at in _PERCENTILES.items())
    refused = (f"{count:,} {label}" for label, count in measured.refused.items())
    when = "signed ahead" if signed_ahead else "signed on the clock, which may be the limit"
    print_fields(
        (
            ("load", f"{shape.agents:,} agents, {clients} requests of {pipeline} signatures open"),
            ("signatures", f"{shape.policy.name.lower()}, over {shape.batch} each, {when}"),
            ("paid", f"{measured.paid:,} in {measured.seconds:.2f} s"),
            ("refused", ", ".join(refused) or None),
            ("throughput", f"{measured.payments_per_second:,.0f} payments a second"),
            ("latency", f"{', '.join(latency)} ms"),
        )
    )
