"""Runs four validators and three members of etcd under load and seeded faults, and judges them."""

import shutil
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from secrets import randbelow

import click
import uvloop

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from sion.errors import SionError
from tests.node.cluster.faults.run import FaultRun
from tests.node.cluster.faults.schedule import long_schedule
from tools.verdict import end_with


def tell(news: str) -> None:
    """With the time as the validators' logs have it."""
    click.echo(f"{datetime.now(UTC).time().isoformat('milliseconds')} {news}")


@click.command(help=__doc__)
@click.option("--seed", type=int, help="Decides the faults.  [default: a new one]")
@click.option(
    "--minutes",
    type=click.FloatRange(0, 24 * 60, min_open=True),
    default=10,
    show_default=True,
    help="No fault begins later. About five bring every kind.",
)
@click.option(
    "--rate",
    type=click.IntRange(1, 10_000),
    default=100,
    show_default=True,
    help="Payments offered each second.",
)
@click.option("--keep", is_flag=True, help="Keep the folders and logs even if all is well.")
def main(seed: int | None, minutes: float, rate: int, keep: bool) -> None:
    seed = randbelow(1_000_000) if seed is None else seed
    folder = Path(tempfile.mkdtemp(prefix=f"sion-faults-{seed}-"))
    tell(f"seed {seed}, in {folder}")
    run = FaultRun(folder, seed, rate, tell)
    try:
        violations = uvloop.run(run.run(long_schedule(seed), 60 * minutes))
    except SionError as error:
        raise click.ClickException(f"the cluster did not start: {error}") from None
    for line in run.summary():
        click.echo(line)
    if violations or keep:
        click.echo(f"the folders and logs are in {folder}")
    else:
        shutil.rmtree(folder)
    end_with(seed, violations)


if __name__ == "__main__":
    main()
