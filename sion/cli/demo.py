"""`sion demo`."""

import tempfile
from pathlib import Path

import click
import uvloop

from sion.ops.demo import Narrator, run_demo


@click.command()
@click.option(
    "--payments",
    default=300_000,
    type=click.IntRange(1, 10_000_000),
    show_default=True,
    help="How many to measure the speed with.",
)
def demo(payments: int) -> None:
    """See an agent held to its charter, and this machine's payments a second.

    It runs a node of its own in a temporary folder, and leaves nothing behind.
    """
    narrator = Narrator(lambda heading: click.secho(f"\n== {heading}", bold=True), click.echo)
    with tempfile.TemporaryDirectory(prefix="sion-demo-") as folder:
        uvloop.run(run_demo(Path(folder), narrator, payments))
